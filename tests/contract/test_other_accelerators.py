"""Tensors of ROCm, XPU and MPS torch pass through the host, on every bridge."""

import pytest

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.profile == "core" and (case.compute == "cuda" or not case.sides))


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture(params=["cuda", "xpu", "mps"], ids=["rocm", "xpu", "mps"])
def moved(request, monkeypatch, torch):
    from support.accelerators import Elsewhere

    monkeypatch.setattr(Elsewhere, "kind", request.param)
    if request.param == "cuda":
        monkeypatch.setattr(torch.version, "hip", "6.4")
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return lambda tensor: tensor.as_subclass(Elsewhere)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_write(side, objects, torch, moved, dtype):
    image, tensor = objects.image("RGBA32F"), torch.rand(4, 13, 7).to(getattr(torch, dtype)).transpose(1, 2)
    side.share(image).write(moved(tensor), layout="CHW")
    image.assert_holds(tensor.float().permute(1, 2, 0).contiguous().numpy())


@pytest.mark.parametrize("moved", ["cuda"], indirect=True)
def test_a_write_in_a_hip_graph_capture_is_refused(side, objects, torch, moved, monkeypatch):
    shared = side.share(objects.image())
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(gb.OwnershipError, match="captured"):
        shared.write(moved(torch.zeros(shared.shape)))
