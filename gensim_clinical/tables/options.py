"""The options with which the files of a table are read."""

import io
from dataclasses import dataclass

from ..errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `Table`, validated. None requests detection."""

    header: bool
    expect: tuple[str, ...]
    encoding: str | None
    delimiter: str | None
    quote: str | None
    keep_blank_rows: bool = False

    def __post_init__(self) -> None:
        for name, value in ("delimiter", self.delimiter), ("quote", self.quote or None):
            if value is not None and (len(value) != 1 or not value.isascii() or value in "\r\n"):
                raise InputError(
                    f"{name} must be one ASCII character other than a line break, got {value!r}"
                )
        if self.delimiter == ('"' if self.quote is None else self.quote):
            raise InputError(f"delimiter and quote must differ, got {self.delimiter!r} for both")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(f"encoding must be a text encoding, got {self.encoding!r}") from None
