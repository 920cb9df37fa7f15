"""How many seeded samples a test draws. `make test-thorough` runs the same tests on many more."""

import os

IS_THOROUGH = bool(os.environ.get("TOOLGAUGE_THOROUGH"))


def sample_size(usual, *, thorough):
    return thorough if IS_THOROUGH else usual
