"""`gb.Shader`, against NumPy."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import av
import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
import torch
from PIL import Image
from support import interrupts
from support.calls import Calls
from support.desktop import python

import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge._shader import glsl

COPY = "void mainImage(out vec4 c, in vec2 at) { c = texture(iChannel0, at / iResolution.xy); }"
SHIFT = """uniform vec2 shift;
void mainImage(out vec4 c, in vec2 at) { c = texture(iChannel0, (at + shift) / iResolution.xy); }"""
MIX = """void mainImage(out vec4 c, in vec2 at) {
    vec2 uv = at / iResolution.xy;
    c = texture(iChannel0, uv) + 2. * texture(iChannel1, uv);
    c += 4. * texture(iChannel2, uv) + 8. * texture(iChannel3, uv);
}"""


def noise(shape, dtype="f4", seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values * np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else values).astype(dtype)


def colour_of(expression, declarations=""):
    return gb.Shader(f"{declarations}\nvoid mainImage(out vec4 c, in vec2 at) {{ c = vec4({expression}); }}")


def pixel(shader, **uniforms):
    return shader(size=(1, 1), channels="RGBA", **uniforms)[0, 0].tolist()


@pytest.fixture(scope="module", params=["compute", "fragment"])
def stage(request):
    """Makes shaders that run as that stage."""

    def make(source, **options):
        with pytest.MonkeyPatch.context() as patch:
            if request.param == "fragment":
                patch.setattr(glsl, "as_compute_shader", lambda _: None)
            shader = gb.Shader(source, **options)
        assert shader._first.is_compute == (request.param == "compute")
        return shader

    return make


@pytest.fixture(scope="module")
def copy(stage):
    with stage(COPY) as shader:
        yield shader


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f2", "f4", "f8", ">f4"])
def test_a_pass_through_returns_its_input(copy, dtype):
    shapes = {
        "HWC": [(5, 7), (5, 7, 1), (1, 1, 2), (5, 7, 3), (9, 17, 4), (1, 5, 7, 3), (3, 5, 7, 1), (0, 5, 7, 3)],
        "CHW": [(5, 7), (3, 5, 7), (2, 4, 9, 17)],
    }
    for layout, each in shapes.items():
        for shape in each:
            image = noise(shape, dtype)
            result = copy(image, layout=layout)
            assert (type(result), result.shape, result.dtype.name) == (np.ndarray, shape, image.dtype.name)
            np.testing.assert_allclose(result, image, 0, {"u1": 0, "u2": 1, "i2": 1}.get(dtype, 1e-5))


@pytest.mark.parametrize("shape", [(3, 16381, 3), (7919, 2, 4), (8, 3956, 3), (3071, 8, 3)])
def test_bytes_are_exact_at_any_size(copy, shape):
    assert (copy(image := noise(shape, "u1")) == image).all()


def test_a_large_image_is_filtered_and_wrapped_between_its_texels(stage):
    image = noise((2, 8192))
    with stage(SHIFT, wrap="repeat") as shader:
        np.testing.assert_allclose(shader(image, shift=(0.5, 0)), (image + np.roll(image, -1, 1)) / 2, atol=1e-5)
        np.testing.assert_allclose(shader(image, shift=(2, 0)), np.roll(image, -2, 1), atol=1e-5)


def test_strided_and_read_only_images(copy):
    image = np.broadcast_to(noise((10, 14, 3), "u1")[::-2, ::2, ::-1], (2, 5, 7, 3))
    assert (copy(image) == image).all()


def test_y_runs_upwards_and_values_are_not_clamped(stage):
    with stage("void mainImage(out vec4 c, vec2 at) { c = vec4(at, -iResolution.x * iResolution.z, 0); }") as shader:
        result = shader(size=(3, 2))
    assert result.dtype == "f4" and result.tolist() == [[[x + 0.5, y, -3] for x in range(3)] for y in (1.5, 0.5)]


@pytest.mark.parametrize(("wrap", "mode"), [("clamp", "edge"), ("repeat", "wrap"), ("mirror", "symmetric")])
def test_filtering_and_wrapping(stage, wrap, mode):
    images = noise((2, 8, 16, 3))
    padded = np.pad(images, [(0, 0), (3, 3), (3, 3), (0, 0)], mode)
    expected = 0.75 * padded[:, :8, 5:21] + 0.25 * padded[:, :8, 6:22]
    with stage(SHIFT, wrap=wrap) as shader:
        np.testing.assert_allclose(shader(images, shift=(2.25, 3)), expected, atol=1e-5)


def test_four_images_of_which_some_are_batches(stage):
    a, b, c, d = noise((4, 8, 3), seed=1), noise((3, 4, 8, 3), seed=2), noise((4, 8), "u1"), noise((3, 4, 8, 4), seed=3)
    with stage(MIX) as shader:
        expected = a + 2 * b + 4 / 255 * c[..., None] + 8 * d[..., :3]
        np.testing.assert_allclose(shader(a, b, c, d), expected, atol=1e-4)
        np.testing.assert_allclose(shader(a), a, atol=1e-5)  # The others are black again.


def test_size_channels_and_dtype_change_the_result(copy):
    image = noise((4, 8, 3))
    halved = copy(image, size=(4, 2), channels="BGRA", dtype="u1")
    expected = np.dstack([image.reshape(2, 2, 4, 2, 3).mean((1, 3))[..., ::-1], np.ones((2, 4))]) * 255
    assert halved.dtype == "u1" and np.abs(halved - expected).max() <= 0.51
    assert (copy(image[..., 0] > 0.5, channels="RGB", dtype="u1") == 255 * (image[..., :1] > 0.5)).all()


@cache
def opencl_queue():
    return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))


def on_opencl(array):
    return cl.array.to_device(opencl_queue(), array)


def on_gpu(module, make, back):
    return pytest.param(lambda array: make(pytest.importorskip(module), array), back, marks=pytest.mark.gpu, id=module)


@pytest.mark.parametrize(
    ("make", "back"),
    [
        pytest.param(torch.from_numpy, np.asarray, id="torch on the host"),
        pytest.param(on_opencl, lambda array: array.get(), id="pyopencl"),
        pytest.param(on_opencl, lambda array: array.get(), marks=pytest.mark.gpu, id="pyopencl on a GPU"),
        on_gpu("torch", lambda torch, array: torch.from_numpy(array).cuda(), lambda array: array.cpu().numpy()),
        on_gpu("cupy", lambda cupy, array: cupy.asarray(array), lambda array: array.get()),
        on_gpu("jax", lambda jax, array: jax.device_put(array), np.asarray),
    ],
)
def test_the_result_is_of_the_image_s_library_and_device(stage, make, back):
    with stage(SHIFT, wrap="repeat") as shader:
        for shape, dtype in ((3, 8, 16, 3), "f4"), ((8, 16), "u1"):
            images = [noise(shape, dtype, seed) for seed in range(9)]
            first = make(images[0])
            results = [shader(make(image), shift=(n, 0)) for n, image in enumerate(images)]
            for n, (image, result) in enumerate(zip(images, results, strict=True)):
                assert type(result) is type(first) and result.dtype == first.dtype
                assert all(getattr(result, name, 0) == getattr(first, name, 0) for name in ("device", "queue"))
                np.testing.assert_allclose(back(result), np.roll(image, -n, -2 if dtype == "f4" else -1), atol=1e-5)


def test_other_kinds_of_image(copy, pytestconfig):
    picture = Image.fromarray(noise((5, 7, 3), "u1")).quantize(8)
    assert copy(picture).tobytes() == picture.convert("RGB").tobytes()
    assert copy(picture.convert("L")).mode == "L"
    tensor = torch.rand(3, 5, 7).bfloat16()
    assert torch.equal(copy(tensor, layout="CHW"), tensor)
    assert copy([[0.25, 2.0]]).tolist() == [[0.25, 2.0]]


@pytest.mark.parametrize("height", [3, 7])
def test_a_pillow_image_has_its_channels_last_in_any_layout(copy, height):
    pixels = noise((height, 9, 3), "u1")
    picture, planar = Image.fromarray(pixels), pixels.transpose(2, 0, 1)
    assert np.array_equal(copy(picture, layout="CHW"), pixels)
    assert np.array_equal(copy(picture, layout="CHW", dtype="u1"), planar)
    with colour_of("texelFetch(iChannel1, ivec2(at), 0)") as second:
        assert np.array_equal(second(np.zeros_like(planar), picture, layout="CHW"), planar)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize(
    ("stored", "like"),
    [
        *((name, "rgb24") for name in ("rgb24", "bgr24", "bgr0", "yuv420p", "yuvj420p", "nv12", "yuyv422")),
        *(("bgra", "rgba"), ("gray", "gray"), ("rgb48le", "rgb48le"), ("yuv420p10le", "rgb48le")),
    ],
)
def test_a_pyav_frame_gives_an_array(copy, stored, like, layout):
    halves = np.uint8([[[200, 60, 40]], [[40, 90, 180]]]).repeat(8, 0).repeat(24, 1)
    frame = av.VideoFrame.from_ndarray(halves).reformat(format=stored)
    result, expected = copy(frame, layout=layout), frame.to_ndarray(format=like)
    result = np.moveaxis(result, 0, 2) if layout == "CHW" and result.ndim == 3 else result
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert np.abs(result.astype(int) - expected)[[1, -2]].max() <= np.iinfo(result.dtype).max / 64


def test_a_grey_result_is_the_red(copy):
    image = noise((5, 7, 4), "u1")
    assert np.array_equal(copy(image, channels="L"), image[..., :1])
    assert np.array_equal(copy(image[..., 0], channels="L"), image[..., :1])
    assert np.array_equal(copy(image, channels="LA"), image[..., ::3])


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ([torch.rand(5, 7, 3)] * 2, {}, "^iChannel0 is of type list, .* Stack a batch into one array"),
        (([torch.rand(7)] * 5,), {}, "^iChannel0 is of type tuple, .* Stack a batch into one array"),
        (np.zeros((5, 7), "i8"), {"dtype": "f4"}, "^iChannel0 cannot convert int64"),
        (noise((5, 7)), {"dtype": int}, r"^The result cannot convert .* Pass dtype=float32\.$"),
        (noise((5, 7)), {"dtype": torch.bfloat16}, r"can be bfloat16\. Pass dtype=float16\.$"),
        (noise((5, 7)), {"channels": "RL"}, "^The result: channel L"),
    ],
    ids=range(6),
)
def test_errors_name_only_what_the_caller_has(copy, image, options, message):
    with pytest.raises(gb.ArgumentError, match=message):
        copy(image, **options)


@pytest.mark.parametrize(
    ("options", "kind"), [({"arrays": "torch"}, torch.Tensor), ({"compute": "opencl"}, cl.array.Array)]
)
def test_with_no_image_the_constructor_picks_the_library(options, kind):
    with gb.Shader("void mainImage(out vec4 c, vec2 at) { c = vec4(2); }", **options) as shader:
        result = shader(size=(3, 2), layout="CHW")
    assert isinstance(result, kind) and result.shape == (3, 2, 3)
    assert (result.cpu().numpy() if kind is torch.Tensor else result.get()).tolist() == [[[2] * 3] * 2] * 3


def test_derivatives_and_discard():
    source = """void mainImage(out vec4 c, vec2 at) {
        c = vec4(dFdx(3. * at.x), dFdy(at.y), 5, 1);
        if (at.x > iTime) discard;
    }"""
    with gb.Shader(source) as shader:
        assert shader(size=(2, 2), iTime=9).tolist() == [[[3, 1, 5]] * 2] * 2
        assert shader(size=(2, 2), iTime=1).tolist() == [[[3, 1, 5], [0, 0, 0]]] * 2


def test_names_that_only_compute_shaders_reserve():
    shader = colour_of("shared, bitCount(1.), 0, 0", "float shared = 2.; float bitCount(float x) { return 3.; }")
    assert pixel(shader) == [2, 3, 0, 0]


def test_variables_start_at_zero_as_in_webgl(stage):
    source = """struct Pair { float a, b; }; float total; float twice(float x, float y);
    #define x 1
    #undef x
    float twice(float x, float y) { highp float z; return z + 2. * x; }
    void mainImage(out vec4 O, vec2 at) {
        for (float i, j = min(1., 2.), k; i++ < 3.; k += j) { vec2 v; v.x += k; O.xy += v + iTime; total++; }
        Pair pair = Pair(1., 2.); int n; mat2 m;
        O.zw += vec2(twice(total, 0.), pair.b + float(n) + m[1][1]);
    }"""
    assert pixel(stage(source), iTime=1) == [6, 3, 6, 2]


def test_low_precision_is_still_float32(stage):
    source = "precision mediump float; uniform lowp float x; void mainImage(out vec4 c, vec2 at) { c = vec4(x * x); }"
    assert pixel(stage(source), x=1001) == [1002001] * 4


def test_uniforms_of_each_type():
    declarations = """#define N 3
    struct Light { vec2 at; float unused; };
    uniform float size, weights[N], dropped[2]; uniform int count; uniform uvec2 seed; uniform bool flag;
    uniform mat3x2 turn; uniform Light light; uniform vec2 points[N + 1];"""
    total = "size + weights[1] + float(count) + light.at.y + points[0].y"
    shader = colour_of(f"{total}, float(seed.y >> 24) + float(flag), turn * vec3(1, 10, 100)", declarations)
    given = {"size": np.float64(1), "light.at": (0, 1000), "light.unused": 1, "points": np.full((4, 2), 0.5)}
    more = {"weights": torch.tensor([0, 10, 0]), "count": -100.0, "seed": [0, 2**32 - 1], "flag": True}
    assert pixel(shader, uniforms=given, **more, dropped=(1, 2), turn=[[1, 2, 3], [4, 5, 6]]) == [911.5, 256, 321, 654]
    assert pixel(shader, turn=range(1, 7)) == [0, 0, 531, 642]


def test_shadertoy_s_uniforms():
    shader = colour_of("iTime + iTimeDelta + iFrameRate, float(iFrame) + iMouse.w + iDate.x, iChannelResolution[1].xy")
    images = np.zeros((1, 1, 4), "f4"), np.zeros((2, 3))
    result = shader(*images, iTime=1, iTimeDelta=2, iFrame=3, iMouse=(0, 0, 0, 4), iSampleRate=8, iChannelTime=[0] * 4)
    assert result.tolist() == [[[3, 7, 3, 2]]]


@pytest.fixture(scope="module")
def strict():
    declarations = "uniform float strength, w[3]; uniform int n; uniform vec2 dropped; uniform mat3x2 m;"
    return colour_of("strength + w[0], n, m[0]", declarations)


GREY = np.zeros((2, 2), "f4")


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([GREY], {"strenght": 1}, "no uniform 'strenght'. Did you mean strength?"),
        ([GREY], {"uniforms": {"x; void": 1, 3: 4}}, "no uniform 'x; void'. It has dropped, "),
        ([GREY], {"strength": (1, 2)}, "strength takes 1 number, but was given 2"),
        ([GREY], {"w": [1]}, "w takes 3 numbers, but was given 1"),
        ([GREY], {"dropped": 1}, "dropped takes 2 numbers"),
        ([GREY], {"strength": "1.0"}, "Pass a number"),
        ([GREY], {"w": [1, [2, 3]]}, "Pass a number"),
        ([GREY], {"n": 1.5}, "whole numbers"),
        ([GREY], {"n": 2**31}, "whole numbers"),
        ([GREY], {"m": np.ones((3, 2))}, "Transpose"),
        ([GREY], {"n": 1, "uniforms": {"n": 1}}, "both"),
        ([GREY], {"iChannel1": GREY}, "by position"),
        ([GREY], {"w": [0, 0, torch.ones((), requires_grad=True)]}, "not differentiable"),
        ([GREY, torch.ones(2, 2, requires_grad=True)], {}, "iChannel1 needs a gradient"),
        ([np.zeros((2, 1, 1, 3)), np.zeros((3, 1, 1, 3))], {}, "different lengths: 2, 3"),
        ([GREY] * 5, {}, "up to four"),
        ([np.zeros(3)], {}, r"shape \(3,\)"),
        ([np.zeros((3, 8, 8))], {}, "layout="),
        ([np.zeros((0, 8, 3))], {}, "at least one pixel"),
        ([GREY.astype(int)], {}, "iChannel0 cannot convert.*wide integers"),
        ([GREY > 0], {}, "dtype="),
        (["cat.png"], {}, "not an array"),
        ([], {}, "size is None"),
        ([GREY], {"size": (0, 2)}, "size is"),
        ([GREY], {"size": (2.5, 2)}, "size is"),
        ([], {"size": (1 << 40, 1)}, r"limit of \d+ pixels a side"),
        ([np.broadcast_to(GREY[..., None], (10**6, 2, 2, 1))], {}, r"limit of \d+ images"),
        ([GREY], {"layout": "NCHW"}, "layout is"),
        ([GREY], {"channels": "XYZ"}, "channels is"),
        ([GREY], {"dtype": "colour"}, "dtype is"),
    ],
)
def test_a_bad_call_says_why_and_leaves_it_working(strict, images, options, message):
    with pytest.raises(gb.ArgumentError, match=message):
        strict(*images, **options)
    assert pixel(strict, strength=1) == [1, 0, 0, 0]


def test_with_gradients_off_a_parameter_is_an_image(copy):
    weights = torch.nn.Parameter(torch.rand(4, 4))
    with torch.no_grad():
        assert torch.allclose(copy(weights), weights)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ufeff// Grüße\r\n/* 波\n*/ void mainImage(out vec4 c, vec2 at) {\n c = missing;\n}", r"0[:(]4\b.*missing"),
        ("void main() {} // mainImage", "defines void mainImage"),
        (COPY.encode(), "as a string"),
        ("uniform sampler2D lut;" + COPY.replace("iChannel0", "lut"), "lut is a sampler"),
    ],
)
def test_a_bad_source(source, message):
    with pytest.raises(gb.ArgumentError, match=message):
        gb.Shader(source)


def test_textures_are_freed_as_sizes_change(copy):
    def textures():
        with copy._first.context:
            return sum(map(Calls(current_binding().resolve).IsTexture, range(3000)))

    counts = []
    for height in 3, 4:
        for n in range(1, 12):
            assert (copy(image := noise((n, height, n, 3), "u1")) == image).all()
        counts.append(textures())
    assert counts[0] == counts[1] > 0


def test_stages_threads_and_another_context(context, copy):
    images, shift = [noise((8, 8, 3), "u1", seed) for seed in range(12)], gb.Shader(SHIFT, wrap="repeat")
    with gb.connect(compute="cpu") as bridge, ThreadPoolExecutor(3) as pool:
        results = [*pool.map(lambda image: shift(copy(image), shift=(1, 0)), images), shift(images[0], shift=(1, 0))]
        assert bridge.buffer(1, "u1").read() == 0
    assert (results == np.roll([*images, images[0]], -1, 2)).all()


def test_results_outlive_it():
    with pickle.loads(pickle.dumps(gb.Shader(COPY))) as shader:
        result = shader(image := noise((4, 4), "u1"))
    shader.close()
    with pytest.raises(gb.OwnershipError, match="Shader is closed"):
        shader(image)
    assert (result == image).all()


def test_ctrl_c_anywhere_in_a_call(context):
    shader, image, sizes = gb.Shader(SHIFT), noise((2, 4, 4, 3), "u1"), iter(range(10**6))

    def work():
        shader(image, shift=(1, 1), size=(4, 4 + next(sizes) % 3))

    with gb.connect(compute="cpu") as bridge, ThreadPoolExecutor(1) as pool:
        for _ in interrupts.everywhere(work, most=120):
            assert (pool.submit(shader, image).result(20) == image).all()
            bridge.buffer(1, "u1").close()


_LOADER = f"""
import torch, gfxbridge as gb

class Pictures(torch.utils.data.Dataset):
    def __init__(self):
        self.shift = gb.Shader({SHIFT!r}, wrap="repeat")
    def __len__(self):
        return 4
    def __getitem__(self, n):
        return self.shift(torch.eye(4, dtype=torch.uint8), shift=(n, 0)), torch.utils.data.get_worker_info().id

if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(Pictures(), None, num_workers=2, multiprocessing_context="spawn")
    pictures, workers = zip(*loader)
    print(workers, [int(each[0].argmax()) for each in pictures])
"""


def test_a_data_loader_with_spawned_workers(tmp_path):
    (tmp_path / "load.py").write_text(_LOADER)
    result = python(tmp_path / "load.py")
    assert result.stdout == "(0, 1, 0, 1) [0, 3, 2, 1]\n", result.stderr
