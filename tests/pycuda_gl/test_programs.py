"""Whole programs that import `pycuda.gl`."""

import os

import pytest
from support.desktop import python

RUN = "-m", "gfxbridge", "run"
# The kernels idle first, so GL would read too soon if an unmap did not order it.
FRAMES = '''
import moderngl, numpy as np
from cuda.bindings import driver as cu
context = moderngl.create_context(standalone=True, backend="egl")
import pycuda.gl, pycuda.gl.autoinit
from pycuda.compiler import SourceModule

module = SourceModule("""
__device__ void idle() { for (long long start = clock64(); clock64() - start < 2000000;) {} }
__global__ void count(float *points) { idle(); points[threadIdx.x] += threadIdx.x; }
__global__ void paint(cudaSurfaceObject_t image) {
    idle();
    float old = surf2Dread<float>(image, 4 * threadIdx.x, blockIdx.x);
    surf2Dwrite(old + threadIdx.x + 100 * blockIdx.x, image, 4 * threadIdx.x, blockIdx.x);
}""")
vbo, texture = context.buffer(bytes(4 * 13)), context.texture((13, 7), 1, bytes(4 * 13 * 7), dtype="f4")
points, image = pycuda.gl.RegisteredBuffer(vbo.glo), pycuda.gl.RegisteredImage(texture.glo, 0x0DE1)
for frame in range(1, 10):
    linear, tiled = points.map(), image.map()
    module.get_function("count")(np.intp(linear.device_ptr_and_size()[0]), block=(13, 1, 1))
    wrapper = cu.CUDA_RESOURCE_DESC()
    wrapper.res.array.hArray = tiled.array(0, 0).handle
    surface = int(cu.cuSurfObjectCreate(wrapper)[1])
    module.get_function("paint")(np.uint64(surface), block=(13, 1, 1), grid=(7, 1))
    linear.unmap(), tiled.unmap()
    assert np.array_equal(np.frombuffer(vbo.read(), "f4"), frame * np.arange(13))
    assert np.array_equal(np.frombuffer(texture.read(), "f4"), frame * (np.arange(13) + 100 * np.c_[:7]).ravel())
left_mapped = points.map(), image.map()
print(pycuda.gl.autoinit.device == pycuda.gl.autoinit.context.get_device())
'''


@pytest.fixture
def run(pycuda_folder, tmp_path):
    def run(source, *prefix):
        (tmp_path / "script.py").write_text(source)
        path = os.pathsep.join(filter(None, [str(pycuda_folder), os.environ.get("PYTHONPATH")]))
        result = python(*prefix, tmp_path / "script.py", PYTHONPATH=path)
        return result.returncode, result.stdout, result.stderr

    return run


@pytest.mark.parametrize("start", ["", "import pycuda.driver", "from gfxbridge import compat; compat.install()"])
def test_gfxbridge_run_gives_the_names_however_pycuda_is_first_reached(run, start):
    source = f"{start}\nfrom pycuda.gl import RegisteredImage\nimport pycuda.driver\nprint(pycuda.driver.have_gl_ext())"
    assert run(source, *RUN) == (0, "True\n", "")


def test_install_gives_the_names_after_an_import_has_failed(run):
    source = """
try:
    import pycuda.gl
except ImportError:
    from gfxbridge import compat
    compat.install()
    import pycuda.gl
    print(int(pycuda.gl.graphics_map_flags.WRITE_DISCARD))
"""
    assert run(source) == (0, "2\n", "")


@pytest.mark.gpu
def test_kernels_work_on_mappings_under_autoinit_and_the_exit_is_clean(run):
    assert run(FRAMES, *RUN) == (0, "True\n", "")
