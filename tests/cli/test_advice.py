"""Doctor's advice for machines that we lack, from made-up reports."""

import pytest

from gfxbridge._cli.doctor import advice, text
from gfxbridge._cli.doctor.report import Device, Pair, Report, Trip


def device(api, name, gpu=True):
    return Device(api, f"{api} {name}", name, gpu, None, None)


NVIDIA_GL, INTEL_GL, SOFTWARE_GL = device("gl", "NVIDIA T4"), device("gl", "Intel Xe"), device("gl", "llvmpipe", False)
NVIDIA_CL, POCL = device("opencl", "Tesla T4"), device("opencl", "pthread", False)


@pytest.fixture
def advise(monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))

    def run(graphics, compute, copies="device", *, same=True, libraries=(), **fields):
        monkeypatch.setattr(advice, "is_installed", lambda name: any(part in name for part in libraries))
        pair = Pair(graphics.id, compute.id, same, [Trip("buffer", "some", copies, "Not external: no Vulkan.")])
        return list(advice.of(Report("", "", "", [graphics], [compute], pairs=[pair], **fields)))

    return run


def test_a_machine_at_its_best_needs_none(advise):
    assert advise(NVIDIA_GL, NVIDIA_CL, libraries=["nvidia", "cuda"]) == []


@pytest.mark.parametrize(
    ("graphics", "compute", "options", "cure"),
    [
        (SOFTWARE_GL, NVIDIA_CL, {"same": False}, "NVIDIA_DRIVER_CAPABILITIES"),
        (SOFTWARE_GL, NVIDIA_CL, {"same": False, "libraries": ["EGL_nvidia"]}, "egl_vendor.d"),
        (INTEL_GL, POCL, {"same": False}, "OpenCL driver for Intel Xe"),
        (INTEL_GL, POCL, {"same": False}, "RUSTICL_ENABLE"),
        (INTEL_GL, NVIDIA_CL, {"same": False}, "__NV_PRIME_RENDER_OFFLOAD"),
        (NVIDIA_GL, POCL, {"same": False, "libraries": ["nvidia-opencl"]}, "OCL_ICD_VENDORS="),
        (NVIDIA_GL, NVIDIA_CL, {}, "no Vulkan"),
    ],
)
def test_each_cause_of_a_host_copy_has_one_cure(advise, graphics, compute, options, cure):
    (given,) = advise(graphics, compute, "host", **options)
    assert cure in given


def test_gpus_that_share_without_a_common_identifier_are_not_called_different(advise):
    assert advise(INTEL_GL, device("opencl", "Intel Xe"), same=False) == []


def test_a_registered_driver_with_no_device(advise, tmp_path):
    (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    assert "nvidia-smi" in advise(NVIDIA_GL, POCL, same=False, libraries=["nvidia-opencl"])[0]


def test_the_cuda_extra_is_suggested_only_beside_a_driver(advise):
    missing = {"CUDA": "Install the extra."}
    assert advise(NVIDIA_GL, NVIDIA_CL, unavailable=missing) == []
    assert "Install the extra." in advise(NVIDIA_GL, NVIDIA_CL, unavailable=missing, libraries=["cuda"])[0]


def test_dxgi_adapters_name_their_compute_devices():
    rows = [
        {"index": 0, "name": "Arc", "gpu": True, "luid": "00a1", "compute": ["OpenCL device 1"]},
        {"index": 1, "name": "Basic", "gpu": False, "luid": "00a2", "compute": []},
    ]
    printed = text.render(Report("", "", "", dxgi=rows))
    assert "GPU  Arc, LUID 00a1, with OpenCL device 1" in printed
    assert "CPU  Basic, LUID 00a2, with no compute device" in printed
