"""The GL back end with no bridge around it, and the calls that it makes."""

import numpy as np
import pytest

from gfxbridge._core.stack import Stack
from gfxbridge._ffi import Functions
from gfxbridge._ffi.call_list import Cell
from gfxbridge._graphics.gl.context import GLContext

with_compute = pytest.mark.only(lambda case: case.profile in ("core", "compat", "gl33+"))


@pytest.fixture
def calls(monkeypatch):
    """The GL calls, with their arguments, of the contexts and batches that are made from here on."""
    seen, bind, prepare = [], Functions.__getattr__, Functions.prepare

    def noting(name, function, *fixed):
        def note(*arguments):
            seen.append((name, *(each.value if isinstance(each, Cell) else each for each in fixed), *arguments))
            return function(*arguments)

        return note

    def bind_noting(table, name):
        setattr(table, name, noting(name, bind(table, name)))
        return getattr(table, name)

    monkeypatch.setattr(Functions, "__getattr__", bind_noting)
    monkeypatch.setattr(Functions, "prepare", lambda table, name, *a: noting(name, prepare(table, name, *a), *a))
    return seen


@pytest.fixture
def graphics(objects, calls):
    graphics = GLContext(10, whole_share_group=True)
    yield graphics
    graphics.close()


def names(calls):
    return [call[0] for call in calls]


def through_a_buffer(graphics, handle):
    """The bytes of a resource, or of a list of them, as the device routes see them."""
    is_list = isinstance(handle, list)
    resource = Stack([*map(graphics.open, handle)], writable=False) if is_list else graphics.open(handle)
    return copied_out(graphics, resource)


def copied_out(graphics, resource):
    """This closes `resource`."""
    buffer = graphics.create_buffer(graphics.staging_bytes(resource))
    graphics.staging_copy([(resource, buffer)]).run(None, (), True, None)
    data = np.empty(buffer.description.nbytes, "u1")
    buffer.read(data.ctypes.data, buffer.description.whole)
    resource.close()
    buffer.close()
    return data[: resource.description.nbytes].tobytes()
