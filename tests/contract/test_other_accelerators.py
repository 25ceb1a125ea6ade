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


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_read_fills_only_the_tensor_s_own_elements(side, objects, torch, moved, dtype):
    image, room = objects.image("RGBA8UI"), torch.full((4, 7, 26), -1, dtype=getattr(torch, dtype))
    shared, out = side.share(image), moved(room[:, :, ::2])
    assert shared.read(out, layout="CHW") is out
    assert room[:, :, ::2].permute(1, 2, 0).tolist() == image.data.tolist()
    assert (room[:, :, 1::2] == -1).all()


def test_a_batch_may_fill_a_parameter(side, objects, torch, moved):
    image, weights = objects.image("RGBA8UI"), torch.zeros(7, 13, 4, requires_grad=True)
    out = moved(weights)
    new, filled = side.bridge.read(side.share(objects.image("RGBA8UI")), side.share(image), out=[None, out])
    assert filled is out
    assert weights.tolist() == side.get(new).tolist() == image.data.tolist()


def test_a_broadcast_tensor_is_not_filled(side, objects, torch, moved):
    with pytest.raises(gb.ArgumentError, match="broadcast"):
        side.share(objects.image()).read(moved(torch.zeros(4).expand(7, 13, 4)))
