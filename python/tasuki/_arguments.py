"""Checks on what users pass. A wrong type raises TypeError, and a wrong value InvalidArgumentError."""

import enum
import math
import numbers
import operator
import os
import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ._errors import InvalidArgumentError

ShapeLike = SupportsIndex | Iterable[SupportsIndex]
Member = TypeVar("Member", bound=enum.Enum)

MAX_DIMENSIONS = 64  # NumPy's
_PACKAGE = os.path.dirname(__file__) + os.sep


def count(what: str, given: SupportsIndex, most: int = sys.maxsize) -> int:
    if not isinstance(given, SupportsIndex):
        raise TypeError(f"{what} must be an integer, not {type(given).__name__}")
    value = operator.index(given)
    if not 0 <= value <= most:
        raise InvalidArgumentError(f"{what} is {value}, but must be from 0 to {most}")
    return value


def seconds(what: str, given: float | None) -> float | None:
    if given is None:
        return None
    if not isinstance(given, numbers.Real):
        raise TypeError(f"{what} must be a number of seconds, not {type(given).__name__}")
    if math.isnan(given):
        raise InvalidArgumentError(f"{what} is not a number")
    return float(given)


def choice(what: str, given: str, among: type[Member]) -> Member:
    if given not in among.__members__:
        raise InvalidArgumentError(f"{what} is {given!r}, but must be one of {', '.join(among.__members__)}")
    return among[given]


def text(given: str) -> str:
    """The library takes UTF-8, which has no lone surrogates."""
    return given.encode(errors="backslashreplace").decode()


def name_or_caller(given: str | None) -> str:
    """Without a name, messages show the line that called the package."""
    if given is None:
        frame = sys._getframe(1)
        while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        given = f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"
    elif not isinstance(given, str):
        raise TypeError(f"a name must be a str, not {type(given).__name__}")
    return text(given)


def lengths(given: ShapeLike) -> list[SupportsIndex]:
    return list(given) if isinstance(given, Iterable) else [given]


def shape(given: ShapeLike) -> tuple[int, ...]:
    checked = tuple(count("a length", each) for each in lengths(given))
    count("the number of dimensions", len(checked), MAX_DIMENSIONS)
    return checked


def dtype(given: DTypeLike) -> np.dtype[Any]:
    checked = np.dtype(given)
    if checked.hasobject or checked.itemsize == 0 or checked.subdtype is not None:
        raise InvalidArgumentError(f"a buffer's elements must be plain data of one size, and {checked!r} is not")
    return checked
