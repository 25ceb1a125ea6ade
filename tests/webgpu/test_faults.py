"""Each call to wgpu and Vulkan fails in turn, as `reliability.test_faults` does it for GL, and with its programs."""

import gc
from functools import partial
from types import SimpleNamespace

import pytest
from reliability import faults, spy
from reliability import test_faults as on_gl
from reliability.ledger import ImportedMemory, Ledger, descriptors

import gfxbridge as gb
from gfxbridge._core import waiting
from gfxbridge._graphics.wgpu import layer, private
from webgpu import sides

# These go with their pool, or the layer frees them. The count of descriptors shows whether it did.
_FREED_UNSEEN = {"vkAllocateCommandBuffers", "vkCreateBuffer", "vkAllocateMemory"}
# While another test's bridge is open, a CUDA result goes back at the next allocation.
_FREED_LATER = {"cuMemAllocFromPoolAsync"}
_MAY_FAIL = "vk(?!Cmd)|wgpu(DeviceCreate|CommandEncoderFinish|QueueWrite|TextureCreateView)"


class OutOfMemory(faults.OutOfMemory):
    calls, error = f"{_MAY_FAIL}|clEnqueue(Wait|Signal|Acquire|Release)|cu(Wait|Signal|Import)", gb.OutOfMemoryError

    def refuse(self, call, codes):
        import wgpu

        if call.api == "wgpu":
            raise wgpu.GPUOutOfMemoryError("Not enough memory left.")
        return super().refuse(call, codes)


class DeviceLost(faults.DeviceLost):
    calls, error = _MAY_FAIL, gb.DeviceLostError

    def applies_to(self, call):
        return super().applies_to(call) and not call.name.endswith(("Poll", "Destroy"))

    def refuse(self, call, codes):
        import wgpu

        if call.api == "wgpu":
            raise wgpu.GPUValidationError("Validation Error\n\nCaused by:\n    Parent device is lost")
        return super().refuse(call, codes)


class Stall(faults.Stall):
    calls, error = "wgpuDevicePoll", gb.DeadlineError

    def applies_to(self, call):
        return call.name == self.calls

    def strike(self, call):
        self.seconds += 1
        return False


class Interrupt(faults.Fault):
    """Ctrl-C is pressed during a wait, or a call of a hand-off. Python raises when the call returns."""

    calls, error = "wgpuDevicePoll|wgpuCommandEncoderCopy|gfxbridge_arm_submit", KeyboardInterrupt

    def applies_to(self, call):
        return not {"free", "close", "__del__"} & set(faults.callers())

    def strike(self, call):
        self.is_active = False
        call.proceed()
        raise KeyboardInterrupt


def _with_its_polls_watched(start):
    return lambda *arguments: partial(spy._dispatch, "wgpuDevicePoll", start(*arguments))


@pytest.fixture
def rig(side_name, objects, pytestconfig, monkeypatch):
    """Makes bridges whose calls can be watched."""
    from wgpu.backends.wgpu_native._api import libf

    (compute, route), gpu = side_name.split("-"), pytestconfig.option.gpu
    for name in [name for name in vars(libf) if name.startswith("wgpu") and name != "wgpuDevicePoll"]:
        monkeypatch.setattr(libf, name, partial(spy._dispatch, name, getattr(libf, name)))
    for name in "watch_work", "map":
        monkeypatch.setattr(
            private.NativeCommands, name, _with_its_polls_watched(getattr(private.NativeCommands, name))
        )
    if side_name == "opencl-external" and not gpu:
        connect = partial(sides.ImportsFromWgpu(objects.device).connect, graphics=objects.device)
    else:  # Making an OpenCL context takes a GPU a quarter of a second.
        with sides.connect(side_name, objects.device, gpu=gpu) as first:
            connect = partial(gb.connect, objects.device, first.context if compute == "opencl" else compute)
    with spy.spying(cuda=compute == "cuda"):
        layer.library.cache_clear()
        # What lasts as long as the process is made first, so that it is not taken for a leak.
        with connect() as bridge:
            bridge.buffer(4, "u1", route=route).read()
        gc.freeze()  # Collecting after each trial is slow with a framework's objects in the way.
        yield SimpleNamespace(connect=lambda **options: sides.side_on(connect(**options), route))
        gc.unfreeze()
    layer.library.cache_clear()


def run(program, steps, fault):
    for step in program.connect, *steps, program.close:
        try:
            step()
        except (gb.InteropError, KeyboardInterrupt) as error:
            assert fault.struck and isinstance(error, fault.error), repr(error)
            if fault.lost:
                break
            fault.is_active = False
            program.settle(succeeded=False)
            step()
        if fault.struck and not fault.is_active:
            program.settle(succeeded=True)
        else:
            program.contents |= program.offered
            program.offered.clear()
    program.close()
    fault.is_active = False
    program.settle(succeeded=not fault.lost)


def trial(rig, objects, build, fault):
    program, ledger, imported = on_gl.Program(rig, objects), Ledger(), ImportedMemory()
    steps, opened = build(program), descriptors()
    with spy.watching(fault, ledger, imported):
        run(program, steps, fault)
        del program, steps
        for _ in range(2):  # An exception's cycle may hold the bridge, whose finalizer holds the engine's cycles.
            gc.collect()
    objects.submit(lambda _: None)
    objects.finish()
    assert not ledger.violations + imported.violations
    # What wgpu may still be using is kept on purpose.
    if fault.struck and not isinstance(fault, Stall):
        assert not set(ledger.leaks()) - _FREED_UNSEEN - _FREED_LATER
        assert not descriptors() - opened


@pytest.mark.only(lambda case: case.route == "external" or (case.route == "mapped" and not case.gpu))
@pytest.mark.parametrize("kind", [OutOfMemory, DeviceLost, Stall, Interrupt])
def test_each_call_fails_in_turn(rig, objects, kind, monkeypatch, pytestconfig):
    tried, failures, depth = set(), [], None if pytestconfig.option.exhaustive else 2

    def try_one(build, fault):
        if kind is Stall:
            monkeypatch.setattr(waiting, "time", fault.clock)
        trial(rig, objects, build, fault)

    for build in on_gl.frames, on_gl.new_buffer, on_gl.one_way, on_gl.captures:
        failures += on_gl.sweep(partial(kind, tried, depth, kind.calls), partial(try_one, build))
    assert tried
    assert not failures, "\n".join(failures)
