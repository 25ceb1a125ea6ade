"""Memory objects made from one graphics object. Each has its own copy, so a release must not undo another's writes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute.opencl.api import MEM_FLAGS, words
from gfxbridge._khronos.records import SharedObject

_IMAGE_ELEMENT_SIZE = 0x1111


def has_writable_twin(record: SharedObject) -> bool:
    return len(record.twins) > 1 and _is_writable(record) and sum(map(_is_writable, record.twins)) > 1


def note_acquired(objects: Sequence[SharedObject]) -> None:
    """Where two writable twins are now both acquired, remember what they started from."""
    for record in filter(has_writable_twin, objects):
        writers = [twin for twin in record.twins.copy() if _is_writable(twin) and twin.is_acquired]
        if len(writers) > 1:
            contents = _download(record)
            for twin in writers:
                if twin.original is None:
                    twin.original = contents


def merge(objects: Sequence[SharedObject]) -> None:
    """Before a release, once the kernels on `objects` are over: decide what each one stores."""
    for record in objects:
        if len(record.twins) == 1 or not _is_writable(record):
            continue
        merged = None if record.original is None else _download(record)
        if merged is not None and record.stored_by_twin is not None:
            merged = np.where(merged == record.original, record.stored_by_twin, merged)
            _copy(record, merged, "Write")
        record.is_outdated = False
        for twin in record.twins.copy():
            if twin is not record and twin.is_acquired:
                twin.is_outdated, twin.stored_by_twin = True, merged


def forget(objects: Sequence[SharedObject]) -> None:
    for record in objects:
        record.is_outdated, record.original, record.stored_by_twin = False, None, None


def _is_writable(record: SharedObject) -> bool:
    return record.flags != MEM_FLAGS["r"]


def _download(record: SharedObject) -> NDArray[np.uint8]:
    own, api = record.link.description, record.connection.compute.api
    nbytes = own.nbytes
    if record.link.request.image:
        nbytes = own.width * own.height * own.depth * api.number("clGetImageInfo", record.handle, _IMAGE_ELEMENT_SIZE)
    contents = np.empty(nbytes, np.uint8)
    _copy(record, contents, "Read")
    return contents


def _copy(record: SharedObject, host: NDArray[np.uint8], verb: str) -> None:
    own, queue = record.link.description, record.connection.compute.queue
    if record.link.request.image:
        box = words(0, 0, 0), words(own.width, own.height, own.depth)
        queue.enqueue(f"clEnqueue{verb}Image", record.handle, True, *box, 0, 0, host.ctypes.data)
    else:
        queue.enqueue(f"clEnqueue{verb}Buffer", record.handle, True, 0, host.nbytes, host.ctypes.data)
