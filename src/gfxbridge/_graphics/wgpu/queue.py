"""Submitting to a wgpu device, waiting for it, and the one place where its errors become ours."""

import ctypes
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import wgpu

from gfxbridge._core.errors import (
    DeadlineError,
    DeviceLostError,
    DriverError,
    InteropError,
    OutOfMemoryError,
    UnavailableError,
)
from gfxbridge._core.waiting import wait_until
from gfxbridge._graphics.wgpu import layer
from gfxbridge._graphics.wgpu.commands import Command, Commands
from gfxbridge._graphics.wgpu.private import NativeCommands

_log = logging.getLogger("gfxbridge")


def device_lost() -> DeviceLostError:
    return DeviceLostError("The wgpu device was lost or destroyed. Request a new one, and connect to that.")


class Queue:
    def __init__(self, device: Any, timeout: float) -> None:
        self.device = device
        self.is_lost = False
        self.unknown_version: str | None = None  # why only wgpu's public API is used
        # Notes what the submission in progress has changed, if it went through. Ctrl-C may leave it for later.
        self.settle: Callable[[], None] | None = None
        self._timeout = timeout
        self.commands: Commands
        try:
            with self.calling():
                self.commands = NativeCommands(device, timeout)
        except UnavailableError as cause:
            self.commands, self.unknown_version = Commands(device), str(cause).rstrip(".")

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
            self.commands.discard(self.commands.record(()))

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
        own = self.commands
        try:
            recorded = own.record(commands)
        except wgpu.GPUError as error:
            raise self._translated(error) from error
        try:
            if additions is None:
                own.submit(recorded)
            else:
                self._submit_with(recorded, additions)
        finally:
            own.discard(recorded)

    def _submit_with(self, recorded: Any, additions: layer.Additions) -> None:
        arm, previous = layer.library().gfxbridge_arm_submit, None
        try:
            previous = arm(ctypes.addressof(additions))
            self.commands.submit(recorded)
        finally:
            arm(previous)

    def finish(self) -> None:
        self.submit(())
        self.wait()

    def wait(self) -> None:
        """For what has been submitted."""
        with self.calling():
            wait_until(self.commands.watch_work(), "wgpu's work", self._timeout)

    def map(self, buffer: Any, nbytes: int) -> Any:
        """The start of a mappable buffer once the work on it is done, until `commands.unmap`."""
        wait_until(self.commands.map(buffer, nbytes), "wgpu's work", self._timeout)
        if (data := self.commands.mapped(buffer, nbytes)) is None:
            self.require_device()
            raise DriverError("wgpu could not map a buffer for reading.")
        return data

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
