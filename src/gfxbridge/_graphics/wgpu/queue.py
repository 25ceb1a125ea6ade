"""Submitting to a wgpu device, waiting for it, and the one place where its errors become ours."""

import ctypes
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import wgpu

from gfxbridge._core.errors import DeadlineError, DeviceLostError, DriverError, InteropError, OutOfMemoryError
from gfxbridge._core.waiting import wait_until
from gfxbridge._graphics.wgpu import layer
from gfxbridge._graphics.wgpu.private import Command, Native

_log = logging.getLogger("gfxbridge")


def device_lost() -> DeviceLostError:
    return DeviceLostError("The wgpu device was lost or destroyed. Request a new one, and connect to that.")


class Queue:
    def __init__(self, device: Any, timeout: float) -> None:
        self.device = device
        self.is_lost = False
        self.native = Native(device)
        self._timeout = timeout
        with self.calling():
            self.native.require_known_version()

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Around any call of wgpu's."""
        try:
            yield
        except wgpu.GPUError as error:
            raise self._translated(error) from error

    def _translated(self, error: Exception) -> InteropError:
        cause = str(error).strip().rpartition("\n")[2].strip()
        if cause.endswith("device is lost"):
            self.is_lost = True
            return device_lost()
        if isinstance(error, wgpu.GPUOutOfMemoryError):
            return OutOfMemoryError("wgpu ran out of memory. Close other shared resources, or use smaller ones.")
        return DriverError(f"wgpu refused a call: {cause}.")

    def require_device(self) -> None:
        with self.calling():
            self.native.discard(self.native.record(()))

    def create_buffer(self, nbytes: int, usage: int) -> Any:
        self.require_room(nbytes)
        with self.calling():
            return self.device.create_buffer(label="gfxbridge", size=nbytes, usage=usage)

    def require_room(self, nbytes: int) -> None:
        if nbytes > (limit := self.device.limits["max-buffer-size"]):
            raise OutOfMemoryError(
                f"{nbytes} bytes is past this wgpu device's max-buffer-size of {limit}. Split the resource."
            )

    def submit(self, commands: Sequence[Command], additions: layer.Additions | None = None) -> None:
        """The program's pending `write_buffer` and `write_texture` calls go first."""
        native = self.native
        try:
            recorded = native.record(commands)
        except wgpu.GPUError as error:
            raise self._translated(error) from error
        try:
            if additions is None:
                native.submit(recorded)
            else:
                self._submit_with(recorded, additions)
        finally:
            native.discard(recorded)

    def _submit_with(self, recorded: Any, additions: layer.Additions) -> None:
        arm, previous = layer.library().gfxbridge_arm_submit, None
        additions.calls = 0
        try:
            previous = arm(ctypes.addressof(additions))
            self.native.submit(recorded)
        finally:
            arm(previous)

    def finish(self) -> None:
        self.submit(())
        self.wait()

    def wait(self) -> None:
        """For what has been submitted."""
        with self.calling():
            wait_until(self.native.watch_work(), "wgpu's work", self._timeout)

    def comes_to_rest(self) -> bool:
        """Whether Vulkan objects that wgpu does not know of may be freed. A leak is better than a use after that."""
        try:
            self.wait()
        except DeadlineError as error:
            _log.warning("Vulkan objects were not freed, because wgpu may still use them: %s", error)
            return False
        except InteropError as error:
            _log.debug("wgpu's work failed before close: %s", error)
        return True
