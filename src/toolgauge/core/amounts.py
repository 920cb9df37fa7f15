"""Numbers as people read them."""

from toolgauge.core.metric import Unit


def percent(value: float | None) -> str:
    if value is None:
        return "-"
    # Rounding must not make a rare failure look like none.
    return f"{value:.2%}" if 0 < value < 0.0005 or 0.9995 <= value < 1 else f"{value:.1%}"


def _points(value: float) -> str:
    # Nor must it move the end of an interval onto zero.
    return f"{100 * value:+.1g}" if 1e-6 < abs(value) < 0.0005 else f"{round(100 * value, 1) + 0.0:+.1f}"


def amount(value: float, unit: Unit, *, signed: bool = False) -> str:
    """A share is a percentage, and a change in one is in points."""
    if unit == "share":
        return _points(value) if signed else percent(value)
    decimals = 1 if unit != "seconds" else 2 if abs(value) >= 0.1 else 3
    return f"{value:{'+' if signed else ''},.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
