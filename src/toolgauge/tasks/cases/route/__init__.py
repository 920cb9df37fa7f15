"""Judge a case on live tools by the state that it leaves, whichever calls led there.

- `rehearsal` plays each route before the run, to learn the state that a right turn leaves. `cache` keeps that.
- `states` compares the model's state with the route's. `edits` finds the lines and values in which they differ.
- Under a `check`, `checks` judges the values, and `changed_places` and `new_rows` see that nothing else changed.
- `limits` stops a turn early, `wording` puts differences into words, and `score` gives the verdict.
"""
