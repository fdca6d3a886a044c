"""DLPack's numbers."""

import functools
from typing import Any

import numpy as np

from ._errors import InvalidArgumentError

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
NO_ORDERING = -1

# By name, each type's code and bits. NumPy knows bfloat16 once ml_dtypes has been imported.
_TYPES = {
    "bool": (6, 8),
    "bfloat16": (4, 16),
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
}
_NAMES = {numbers: name for name, numbers in _TYPES.items()}


@functools.cache
def type_of(dtype: np.dtype[Any]) -> tuple[int, int]:
    if dtype.name not in _TYPES or not dtype.isnative:
        raise BufferError(f"DLPack has no type for {dtype!r}")
    return _TYPES[dtype.name]


def dtype_of(numbers: tuple[int, int]) -> np.dtype[Any]:
    name = _NAMES.get(numbers, f"DLPack's type {numbers}")
    try:
        return np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        remedy = "import ml_dtypes, or adopt" if name == "bfloat16" else "adopt"
        raise InvalidArgumentError(f"NumPy does not know {name}: {remedy} a view of the array as integers") from None
