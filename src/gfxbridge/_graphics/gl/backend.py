"""OpenGL's row in the table of back ends."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gfxbridge._core.backend import Found, Listing, Progress, Unavailable
from gfxbridge._core.errors import ArgumentError, InteropError, UnavailableError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._graphics.backend import GraphicsBackend
from gfxbridge._graphics.gl.window_system import egl, headless_candidates
from gfxbridge._graphics.trial_resources import TrialResource

if TYPE_CHECKING:
    from gfxbridge._graphics.gl.context import GLContext


class GLBackend(GraphicsBackend):
    name, title = "gl", "GL"
    takes = ("None for the current GL context",)

    def recognise(self, given: object) -> bool:
        if type(given).__module__ == "gfxbridge.gl":
            raise ArgumentError("graphics is a gb.gl.Context. Leave it out, and call connect() inside `with context:`.")
        return given is None

    def open(self, given: None, timeout: float) -> "GLContext":
        from gfxbridge._graphics.gl.context import GLContext

        return GLContext(timeout)

    def device_index(self, wanted: Adapter) -> int:
        adapters = [device.adapter for device in egl.list_egl_devices(egl.load_egl())]
        matches = [index for index, adapter in enumerate(adapters) if same_device(adapter, wanted)]
        if not matches:
            cure = (
                "Install that GPU's EGL driver; in an NVIDIA container, add graphics to NVIDIA_DRIVER_CAPABILITIES."
                if wanted.is_gpu
                else "It is not a GPU. Pass a GPU."
            )
            raise UnavailableError(f"No EGL device is {wanted.name} (EGL lists {len(adapters)}). {cure}")
        # Mesa lists a card by its PCI address even when only the vendor's driver can run it.
        return max(matches, key=lambda index: wanted.uuid is not None and adapters[index].uuid == wanted.uuid)

    def devices(self) -> Listing:
        yield Progress("listing its devices")
        for name, context in headless_candidates():
            yield Progress(f"making a context on {name}")
            try:
                with context, closing(self.open(None, DEFAULT_TIMEOUT)) as graphics:
                    version = graphics.features.version_text
                    yield Found(name, name, graphics.adapter, f"OpenGL {version}", version)
            except InteropError as failure:
                yield Unavailable(name, str(failure))

    def select(self, key: str) -> AbstractContextManager[None]:
        return dict(headless_candidates())[key]

    def trial_resources(self, bridge: Any, selected: None) -> list[TrialResource]:
        from gfxbridge._graphics.gl.trial_resources import trial_resources

        return trial_resources(bridge)

    def manifests(self) -> list[Path]:
        """libglvnd's."""
        if files := os.environ.get("__EGL_VENDOR_LIBRARY_FILENAMES"):
            return [Path(each) for each in files.split(":")]
        folders = os.environ.get("__EGL_VENDOR_LIBRARY_DIRS", "/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d")
        return [path for folder in folders.split(":") for path in sorted(Path(folder).glob("*.json"))]

    def only(self, manifests: Sequence[Path], scratch: Path) -> dict[str, str]:
        return {"__EGL_VENDOR_LIBRARY_FILENAMES": ":".join(map(str, manifests)) or os.devnull}


BACKEND = GLBackend()
