"""Finds the memory of another library's array."""

from typing import Any, NamedTuple

import numpy as np

from . import _arguments, _core, _dlpack, _streams
from ._errors import InvalidArgumentError


class Foreign(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_writable: bool
    placement: _core.Placement
    stream: int  # the array is ready once the work that is now on it has ended
    owner: object
    # PyTorch frees a tensor's memory when it resizes or shares its storage, whoever else refers to it.
    storage: Any = None
    storage_address: int = 0

    def check_in_place(self) -> None:
        if self.storage is not None and self.storage.data_ptr() != self.storage_address:
            raise InvalidArgumentError("the adopted tensor has been resized or shared, so the buffer's memory is gone")


_ON_CUDA = {
    _dlpack.CUDA: _core.Placement.device,
    _dlpack.CUDA_HOST: _core.Placement.mapped,
    _dlpack.CUDA_MANAGED: _core.Placement.managed,
}
_ON_CPU = {_dlpack.CPU: _core.Placement.device}


def _check_contiguous(shape: tuple[int, ...], strides: list[int], step: int) -> None:
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length > 1 and stride != step and all(shape):
            raise InvalidArgumentError("only a C-contiguous array can be adopted")
        step *= length


def _capsule_of(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # from before DLPack 1, as the protocol foresees
        return array.__dlpack__(stream=stream)


def _by_dlpack(array: Any, is_cuda: bool) -> Foreign:
    kind = array.__dlpack_device__()[0]
    placement = (_ON_CUDA if is_cuda else _ON_CPU).get(kind)
    if placement is None:
        raise InvalidArgumentError(
            f"the {'CUDA' if is_cuda else 'CPU'} backend cannot use that array's memory: copy it into `make_buffer`"
        )
    stream = _streams.LEGACY if kind in (_dlpack.CUDA, _dlpack.CUDA_MANAGED) else None
    try:
        found = _core.ImportedArray(_capsule_of(array, stream))
    except BufferError as why:
        raise InvalidArgumentError(f"the array cannot be adopted: {why}") from why
    shape = tuple(found.shape)
    _check_contiguous(shape, found.strides, 1)
    dtype = _dlpack.dtype_of(found.type)
    storage = array.untyped_storage() if hasattr(array, "untyped_storage") else None
    address = storage.data_ptr() if storage is not None else 0
    return Foreign(found.address, shape, dtype, found.is_writable, placement, _streams.NULL, found, storage, address)


def _by_cuda_interface(array: Any) -> Foreign:
    facts = array.__cuda_array_interface__
    shape = _arguments.shape(facts["shape"])
    dtype = _arguments.dtype(facts["typestr"])
    if facts.get("mask") is not None:
        raise InvalidArgumentError("a masked array cannot be adopted")
    if facts.get("strides") is not None:
        _check_contiguous(shape, facts["strides"], dtype.itemsize)
    address, is_read_only = facts["data"]
    stream = _streams.handle_of(facts.get("stream") or _streams.NULL)
    return Foreign(address, shape, dtype, not is_read_only, _core.Placement.device, stream, array)


def describe(array: Any, is_cuda: bool) -> Foreign:
    if hasattr(array, "__dlpack__"):
        return _by_dlpack(array, is_cuda)
    if not hasattr(array, "__cuda_array_interface__"):
        raise TypeError(f"{type(array).__name__} has neither `__dlpack__` nor `__cuda_array_interface__`")
    if not is_cuda:
        raise InvalidArgumentError("the CPU backend cannot adopt a CUDA array")
    return _by_cuda_interface(array)
