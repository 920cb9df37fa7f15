"""Report the errors of several cases at once, so that a file need not be run again for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from toolgauge.errors import InputError

_MOST_REPORTED = 20


class ErrorCollector:
    """A context manager that collects errors, and at its end raises one InputError with a line for each."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._messages and error_type is None:
            raise InputError("\n".join(self._messages))

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Catch and keep an InputError of the block, and go on after it. After 20 errors, raise them all."""
        try:
            yield
        except InputError as error:
            self._messages[str(error)] = None
            self._count += 1
            if self._count >= _MOST_REPORTED:
                raise InputError("\n".join([*self._messages, "There may be more."])) from None
