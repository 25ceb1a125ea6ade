"""Host tensors that stand for those of ROCm, XPU and MPS torch."""

import torch


class Elsewhere(torch.Tensor):
    """As on a real device, NumPy gets only a copy, and the address is of no use."""

    kind = None  # torch's name for the device
    is_cpu = False
    is_cuda = property(lambda self: self.kind == "cuda")

    def __dlpack_device__(self):
        return {"cuda": 10, "xpu": 14, "mps": 8}[self.kind], 0

    def get_device(self):
        return 0

    def data_ptr(self):
        raise AssertionError("It was taken for memory of the bridge's device.")

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    def numpy(self, *, force=False):
        assert force
        return self.cpu().numpy(force=True)
