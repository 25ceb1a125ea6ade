"""wgpu objects that are made, filled and read back by wgpu alone. They stand where `support.objects` has GL's."""

from functools import cache

import numpy as np
from support.formats import assert_same_bits

import gfxbridge as gb
from webgpu import formats

COPIES = "COPY_SRC|COPY_DST"
# name: wgpu's dimension, and odd extents in NumPy's order
TARGETS = {"1d": ("1d", (13,)), "2d": ("2d", (7, 13)), "2d-array": ("2d", (3, 7, 13)), "3d": ("3d", (3, 7, 13))}
# Where the contract asks for a renderbuffer, it gets a texture that only wgpu's copies can move.
_RENDERBUFFER = "renderbuffer"
_FEATURES = {"texture-format16bit-norm", "depth32float-stencil8", "texture-compression-bc"}

# A generator that never reaches 0, which no compiler can know. llvmpipe ends any loop after 65535 turns.
_SLOW_FILL = """
@group(0) @binding(0) var<uniform> given: vec2u;
@group(0) @binding(1) var image: texture_storage_2d<r32uint, write>;
@compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
    var x = id.x + 1;
    for (var i = 0u; i < given.x; i++) { x ^= x << 13; x ^= x >> 17; x ^= x << 5; }
    textureStore(image, id.xy, vec4u(select(given.y, 0, x == 0)));
}
"""
_EDGE = """
@vertex fn corner(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {
    return vec4f(f32(i % 2) * 3 - 1, f32(i / 2) * 2 - 1, f32(i), 3);
}
@fragment fn shade(@builtin(position) at: vec4f) -> @location(0) vec4f { return vec4f(at.xy / 40, 0.7, 1); }
"""


def new_device(backend="Vulkan", **options):
    """On a GPU, if there is one."""
    import wgpu

    adapters = [each for each in wgpu.gpu.enumerate_adapters_sync() if each.info["backend_type"] == backend]
    adapter = min(adapters, key=lambda each: each.info["adapter_type"] == "CPU")
    return adapter.request_device_sync(required_features=sorted(_FEATURES & adapter.features), **options)


@cache
def _pipeline(device, text):
    return device.create_compute_pipeline(layout="auto", compute={"module": device.create_shader_module(code=text)})


class Buffer:
    def __init__(self, objects, handle, shape, dtype):
        self._queue, self.handle, self.shape, self.dtype = objects.device.queue, handle, shape, np.dtype(dtype)
        self.delete = handle.destroy

    def fill(self, data):
        self._queue.write_buffer(self.handle, 0, np.ascontiguousarray(data).reshape(-1).view("u1"))

    def read(self):
        return np.ndarray(self.shape, self.dtype, bytearray(self._queue.read_buffer(self.handle)))


class Texture:
    """`extents` are those of `level`."""

    def __init__(self, objects, texture, level=0):
        self._objects, self._queue, self.texture = objects, objects.device.queue, texture
        self.handle = gb.wgpu.Texture(texture, level) if level else texture
        self.format, self.delete = formats.FORMATS[texture.format], texture.destroy
        width, height, depth = (max(1, each >> level) for each in texture.size)
        self._size = width, height, depth if texture.dimension == "3d" else texture.size[2]
        rank = 1 if texture.dimension == "1d" else 2 if texture.dimension == "2d" and texture.size[2] == 1 else 3
        self.extents = self._size[:rank][::-1]
        self.shape, self.dtype = (*self.extents, self.format.channels), np.dtype(self.format.dtype)
        self.place = {"texture": texture, "mip_level": level}
        self._layout = {"bytes_per_row": width * self.format.stored_bytes, "rows_per_image": height}

    def random(self, seed):
        return self.format.random(self.extents, seed)

    def fill(self, data):
        self.fill_stored(self.format.encode(data))

    def fill_stored(self, stored):
        self._queue.write_texture(self.place, stored.reshape(-1).view("u1"), self._layout, self._size)

    def read_stored(self):
        data = self._queue.read_texture(self.place, self._layout, self._size)
        return np.frombuffer(bytearray(data), "u1").reshape(*self.extents, -1)

    def read(self):
        return self.format.decode(self.read_stored())

    def assert_holds(self, expected):
        assert_same_bits(self.read(), expected)

    def fill_slowly(self, value, *, gpu):
        given = self._objects.buffer(np.uint32([300_000 if gpu else 100, value]), "UNIFORM").handle
        groups = [-(-each // 8) for each in self._size[:2]]
        canvas = self._objects.texture("r32uint", self.extents, "STORAGE_BINDING|COPY_SRC")
        self._objects.dispatch(_SLOW_FILL, [given, canvas.create_view()], *groups)
        self._objects.submit(
            lambda encoder: encoder.copy_texture_to_texture({"texture": canvas}, self.place, self._size)
        )


class Objects:
    def __init__(self, device):
        self.device = device

    def buffer(self, data, usage=COPIES):
        made = self.device.create_buffer_with_data(data=data.reshape(-1).view("u1"), usage=usage)
        return Buffer(self, made, data.shape, data.dtype)

    def behind(self, shared):
        """wgpu's view of a `bridge.buffer` or `bridge.texture`."""
        made = shared.resource
        return Texture(self, made) if hasattr(made, "format") else Buffer(self, made, shared.shape, shared.dtype)

    def texture(self, format, extents=(7, 13), usage=COPIES, **options):
        """The bare wgpu object."""
        return self.device.create_texture(size=(*extents[::-1], 1, 1)[:3], format=format, usage=usage, **options)

    def image(self, format="rgba8unorm", target="2d", extents=None, *, seed=0, level=0, levels=None, usage=None):
        """A texture whose random contents are in `data`. Unless `usage` says otherwise, shaders may use it too."""
        if target == _RENDERBUFFER:
            target, usage = "2d", f"{COPIES}|RENDER_ATTACHMENT"
        pixels, (dimension, odd) = formats.by_name(format), TARGETS[target]
        usage = usage or f"{COPIES}|TEXTURE_BINDING{'|STORAGE_BINDING' * pixels.is_storable}"
        first, *others = extents or odd
        largest = first if target == "2d-array" else first << level, *(each << level for each in others)
        made = self.texture(pixels.name, largest, usage, dimension=dimension, mip_level_count=levels or level + 1)
        image = Texture(self, made, level)
        image.data = image.random(seed)
        image.fill(image.data)
        return image

    def submit(self, record):
        encoder = self.device.create_command_encoder()
        record(encoder)
        self.device.queue.submit([encoder.finish()])

    def dispatch(self, text, resources, *groups):
        pipeline = _pipeline(self.device, text)
        entries = [{"binding": index, "resource": each} for index, each in enumerate(resources)]
        bind_group = self.device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

        def record(encoder):
            commands = encoder.begin_compute_pass()
            commands.set_pipeline(pipeline)
            commands.set_bind_group(0, bind_group)
            commands.dispatch_workgroups(*groups)
            commands.end()

        self.submit(record)

    def draw_an_edge(self, texture, resolved=None):
        """A slanted triangle into a colour or depth texture. Its depths are a third of each corner's number."""
        module, is_depth = self.device.create_shader_module(code=_EDGE), texture.format.startswith("depth")
        stages = {"vertex": {"module": module}, "multisample": {"count": texture.sample_count}}
        if is_depth:
            stages["depth_stencil"] = {"format": texture.format, "depth_write_enabled": True, "depth_compare": "always"}
            depth = {"depth_clear_value": 1.0, "depth_load_op": "clear", "depth_store_op": "store"}
            depth |= {"stencil_load_op": "clear", "stencil_store_op": "store"} if "stencil" in texture.format else {}
            targets = {"color_attachments": [], "depth_stencil_attachment": {"view": texture.create_view(), **depth}}
        else:
            stages["fragment"] = {"module": module, "targets": [{"format": texture.format}]}
            colour = {"view": texture.create_view(), "resolve_target": resolved and resolved.create_view()}
            targets = {"color_attachments": [colour | {"load_op": "clear", "store_op": "store"}]}
        pipeline = self.device.create_render_pipeline(layout="auto", **stages)

        def record(encoder):
            commands = encoder.begin_render_pass(**targets)
            commands.set_pipeline(pipeline)
            commands.draw(3)
            commands.end()

        self.submit(record)

    def finish(self):
        self.device.queue.on_submitted_work_done_sync()

    def close(self):
        """wgpu frees each object with its last reference."""
