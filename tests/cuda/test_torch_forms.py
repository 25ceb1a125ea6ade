"""Tensors whose memory does not simply hold their values, on the host and on the GPU."""

import numpy as np
import pytest
import torch

import gfxbridge as gb


@pytest.fixture(params=["cpu:0", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def bridge(context, device):
    with gb.connect(compute=device) as made:
        yield made


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("form", ["conjugated", "negated", "coo", "csr"])
def test_lazy_and_sparse_tensors_are_written_but_not_filled(objects, bridge, device, form):
    numbers = torch.complex(*torch.arange(12.0, device=device).view(2, 2, 3))
    real = numbers.real.contiguous()
    lazy = {"conjugated": numbers.conj(), "negated": numbers.conj().imag, "coo": real.to_sparse()}
    tensor = lazy[form] if form in lazy else real.to_sparse_csr()
    expected = tensor.to_dense().numpy(force=True)
    buffer = objects.buffer(np.zeros(expected.nbytes, "u1"))
    shared = bridge.share(buffer.handle, dtype=expected.dtype, shape=(2, 3))
    shared.write(tensor)
    assert buffer.read().tobytes() == expected.tobytes()
    with pytest.raises(gb.ArgumentError, match="plain one"):
        shared.read(tensor)


def test_a_type_with_no_conversion_is_refused(objects, bridge, device):
    shared = bridge.share(objects.image().handle)
    with pytest.raises(gb.ArgumentError, match=r"(?i)float8"):
        shared.read(torch.zeros(shared.shape, dtype=torch.float8_e4m3fn, device=device))
