"""The library's errors, and the checks of plain arguments that raise them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection

MAX_SIZE = 10**8
"""The most cells or points that one request may ask for."""


class RhohatError(Exception):
    """Base of every error that rhohat raises on purpose."""


class InputError(RhohatError, ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy."""


class ChecksumError(InputError):
    """A saved result is whole, but is not what was written."""


class NeedsEveryRowError(InputError):
    """A method has no summary, and the rows are in files, on a cluster or in a stream's past."""

    @classmethod
    def of(cls, method: str, instead: str) -> NeedsEveryRowError:
        return cls(f"{method} needs every row in one place. Load the rows into memory first, or {instead}.")


class ConservationError(RhohatError):
    """A result failed its mass check."""


def check_size(size: float, what: str, limit: int = MAX_SIZE) -> None:
    """Refuse a request that is too large, before anything is allocated for it."""
    if not size <= limit:
        asked = f"{math.ceil(size):,}" if size < 10**18 else f"{size:.3g}"
        raise InputError(f"This needs {asked} {what}, and the limit is {limit:,}. Ask for fewer.")


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name}={value!r} is not known. Choose one of: {', '.join(choices)}.")
    return value


def check_count(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(value: object, name: str, low: float = 0.0, high: float = math.inf, *, closed: bool = False) -> float:
    """`value` as a finite float between the limits, which it may touch only if `closed`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (low <= number <= high if closed else low < number < high):
            return number
        value = number
    if high == math.inf:
        wanted = f"a finite number {'of at least' if closed else 'above'} {low:g}"
    else:
        wanted = f"a number {'from' if closed else 'between'} {low:g} {'to' if closed else 'and'} {high:g}"
    raise InputError(f"{name} must be {wanted}, not {value!r}.")


def empty_error() -> InputError:
    return InputError("data is empty. Pass at least one sample.")
