"""What can be shown of the CUDA back end with no GPU: its kernels compile, and its capsules are right."""

import gc
import weakref

import numpy as np
import pytest
import torch

import gfxbridge as gb
from gfxbridge._compute import dlpack
from gfxbridge._compute.cuda import compiler, devices, kernels
from gfxbridge._compute.kernel_source import Variant
from gfxbridge._compute.video_source import VideoVariant
from gfxbridge._core.conversion import OPAQUE, Recipe
from gfxbridge._core.elements import BFLOAT16, ELEMENTS
from gfxbridge._core.video import VideoRecipe
from gfxbridge._core.video_formats import FORMATS
from gfxbridge._core.ycbcr import Coding

ELF = b"\x7fELF"


@pytest.mark.parametrize(
    ("source", "target", "normalised"),
    [
        ("float32", "uint8", True),
        ("bfloat16", "float16", True),
        ("float64", "float16", True),
        ("int8", "bfloat16", True),
        ("bool", "uint16", True),
        ("int64", "int16", False),
        ("uint64", "uint32", False),
    ],
)
@pytest.mark.parametrize(("writes", "dimensions"), [(True, 0), (True, 2), (False, 3)])
def test_kernels_compile(source, target, normalised, writes, dimensions):
    recipe = Recipe(writes, ELEMENTS[source], ELEMENTS[target], 2, (1, 0, 0, OPAQUE), normalised)
    text = kernels.source(Variant(recipe, rank=3, whole_texels=not writes), dimensions)
    assert compiler.compile_for(90, text).startswith(ELF)


@pytest.mark.parametrize(("writes", "colour", "dimensions"), [(True, "uint8", 2), (False, "float16", 3)])
def test_video_kernels_compile_for_surfaces(writes, colour, dimensions):
    recipe = VideoRecipe(writes, Coding("bt709", False, 8), FORMATS["NV12"], ELEMENTS[colour], "RGB")
    text = kernels.source(VideoVariant(recipe, wide=writes, image_channels=4), dimensions)
    assert compiler.compile_for(90, text).startswith(ELF)


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    byte = ELEMENTS["uint8"]
    text = kernels.source(Variant(Recipe(True, byte, byte, 3, (0, 1, 2)), 3, False, padding=1), 2)
    assert b"sust.b.2d" in compiler.compile_for(990, text)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.float16, torch.bfloat16, torch.float64, torch.bool])
def test_another_librarys_capsule_is_described(dtype):
    tensor = torch.zeros(4, 6, 5, dtype=dtype).permute(2, 0, 1)[1:, :, ::2]
    geometry, address, _ = dlpack.describe(tensor.__dlpack__())
    assert (f"torch.{geometry.element.name}", geometry.shape) == (str(dtype), (4, 4, 3))
    assert geometry.strides == tuple(step * dtype.itemsize for step in (1, 30, 10))
    assert address == tensor.data_ptr()


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_an_exported_capsule_keeps_its_owner_until_the_consumer_lets_go(version):
    bits = np.array([[0x3F80, 0x4000, 0xC040]], np.uint16)
    alive = weakref.ref(bits)
    capsule = dlpack.export(bits.ctypes.data, bits.shape, BFLOAT16, 3, bits, version)
    header = dlpack._contents(capsule)[0]
    assert (header.device_type, header.device_id) == (dlpack.CUDA, 3)
    header.device_type, header.device_id = dlpack.CPU, 0
    tensor = torch.from_dlpack(capsule)
    del bits, capsule
    gc.collect()
    assert (tensor.dtype, tensor.tolist()) == (torch.bfloat16, [[1, 2, -3]])
    assert alive() is not None
    del tensor
    assert alive() is None


def test_a_missing_driver_is_not_blamed_on_a_machine_without_an_nvidia_gpu(monkeypatch):
    def missing():
        raise RuntimeError("Ensure the NVIDIA display driver is installed.")

    monkeypatch.setattr("cuda.bindings.driver.cuDriverGetVersion", missing)
    with pytest.raises(gb.UnavailableError) as refusal:
        devices.list_devices()
    without, _, with_one = str(refusal.value).partition("With one")
    assert 'compute="opencl"' in without and "install" not in without.lower()
    assert "580 or later" in with_one and "pip install '.[cuda12]'" in with_one
