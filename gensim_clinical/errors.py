"""The error for input that cannot be used, and validation of numeric arguments."""

from numbers import Integral
from typing import NoReturn


class InputError(ValueError):
    """A file or argument cannot be used. The message names the cause and quotes no patient data.

    Examples
    --------
    >>> from gensim_clinical import Table
    >>> try:
    ...     Table("absent.csv")
    ... except InputError as error:
    ...     print(error)
    no such file: absent.csv
    """


def raise_without_context(message: str) -> NoReturn:
    """Raise an `InputError` that is not chained to the current exception, which may quote data."""
    error = InputError(message)
    try:
        raise error from None
    finally:
        error.__context__ = None


def check_minimum(minimum: int, /, **options: object) -> None:
    """Raise `InputError` unless each of `options` is an integer of at least `minimum`."""
    for name, value in options.items():
        if not isinstance(value, Integral) or int(value) < minimum:
            raise InputError(f"{name} must be a whole number of at least {minimum}, got {value!r}")


def check_limit(quantity: str, size: float, limit: int, advice: str = "") -> None:
    """Raise `InputError` if `size` exceeds `limit`, which docs/limits.md must list."""
    if size > limit:
        problem = f"{quantity} is {size:,}, and the limit is {limit:,}"
        raise InputError(f"{problem}: {advice}" if advice else problem)
