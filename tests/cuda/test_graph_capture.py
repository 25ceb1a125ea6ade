"""torch's and CuPy's graph captures, on a real GPU."""

import numpy as np
import pytest
import torch

import gfxbridge as gb

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
@pytest.mark.parametrize(
    ("compute", "route"), [("cuda", "native"), ("cuda", "external"), ("cuda", "staged"), ("cpu", None)]
)
def test_torch_s_capture_outlives_a_refusal(objects, compute, route, mode):
    image, graph = objects.image(), torch.cuda.CUDAGraph()
    tensor, other = torch.zeros(image.shape, dtype=torch.uint8, device="cuda"), torch.cuda.Stream()
    with gb.connect(compute=compute) as bridge:
        shared = bridge.share(image.handle, route=route)
        uses = [lambda: shared.write(tensor)]
        if compute == "cuda":
            uses += [shared.read, shared.acquire().__enter__, lambda: shared.write(tensor, stream=other)]
        with torch.cuda.graph(graph, capture_error_mode=mode):
            tensor += 1
            for use in uses:
                with pytest.raises(gb.OwnershipError, match="graph is being captured"):
                    use()
            tensor += 2
        image.assert_holds(image.data)
        for value in 3, 6:
            graph.replay()
            shared.write(tensor)
            image.assert_holds(np.full(image.shape, value, "u1"))


@pytest.mark.parametrize("non_blocking", [False, True])
def test_cupy_s_capture_outlives_a_refusal(objects, non_blocking):
    import cupy

    image = objects.image()
    with gb.connect(compute="cuda") as bridge, cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        shared, array = bridge.share(image.handle), cupy.zeros(image.shape, "u1")
        array += 1
        stream.begin_capture()
        try:
            array += 1
            with pytest.raises(gb.OwnershipError, match="graph is being captured"):
                shared.write(array)
        finally:
            graph = stream.end_capture()
        graph.launch()
        shared.write(array)
        image.assert_holds(np.full(image.shape, 2, "u1"))
