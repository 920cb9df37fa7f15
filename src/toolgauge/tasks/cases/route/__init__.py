"""Judge a case on live tools by the state that it leaves, whichever calls led there.

`rehearsal` plays each route before the run, to learn the state that a right turn leaves. `states` compares the
model's state with that one, `likeness` does so under a `check`, `edits` finds the lines and values in which two
contents differ, and `score` gives the verdict.
"""
