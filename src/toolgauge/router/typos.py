"""The five slips of a typing hand."""

import random

KINDS = ("drop", "double", "swap", "next_key", "split")
_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
# Each row of a QWERTY keyboard sits half a key to the right of the one above it.
_AROUND = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
NEIGHBOURS = {
    key: "".join(_ROWS[r + dr][c + dc] for dr, dc in _AROUND if 0 <= r + dr < 3 and 0 <= c + dc < len(_ROWS[r + dr]))
    for r, row in enumerate(_ROWS)
    for c, key in enumerate(row)
}


def misspell(rng: random.Random, word: str, kind: str) -> str | None:
    """`word` with one typo of this kind, or None if it allows none. The result may be a real word."""
    places = range(len(word))
    if kind == "drop":
        forms = [word[:at] + word[at + 1 :] for at in places]
    elif kind == "double":
        forms = [word[: at + 1] + word[at:] for at in places]
    elif kind == "swap":
        forms = [word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :] for at in places[1:]]
    elif kind == "next_key":
        forms = [word[:at] + key + word[at + 1 :] for at in places for key in NEIGHBOURS.get(word[at].lower(), "")]
    else:
        forms = [f"{word[:at]} {word[at:]}" for at in places[1:]]
    changed = [form for form in forms if form.lower() != word.lower()]
    return rng.choice(changed) if changed else None
