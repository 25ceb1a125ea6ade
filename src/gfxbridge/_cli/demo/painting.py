"""A picture in a GL texture, turned into a painting by an OpenCL kernel, or else by NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._api.bridge import Bridge
from gfxbridge._cli.demo import numpy_kernels
from gfxbridge._cli.demo.programs import build_kernel, covering_triangle
from gfxbridge._core.errors import ArgumentError

# Kuwahara's filter: each pixel takes the mean of the calmest of the four squares that meet at it, which
# flattens texture into brush strokes and keeps edges. Weighting the squares avoids blocky seams.
_KERNEL = """
kernel void paint(global const uchar4 *photo, global uchar4 *painting, int radius) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0), height = get_global_size(1);
    float3 colour = 0;
    float total = 0;
    for (int corner = 0; corner < 4; corner++) {
        int right = corner & 1 ? 1 : -1, down = corner & 2 ? 1 : -1;
        float3 sum = 0, squares = 0;
        float cover = 0;
        for (int j = 0; j <= radius; j++) {
            global const uchar4 *row = photo + (size_t)clamp(y + j * down, 0, height - 1) * width;
            for (int i = 0; i <= radius; i++) {
                float4 texel = convert_float4(row[clamp(x + i * right, 0, width - 1)]);
                float alpha = texel.w / 255 + 1e-6f;  // invisible pixels must not tint visible ones
                sum += alpha * texel.xyz;
                squares += alpha * texel.xyz * texel.xyz;
                cover += alpha;
            }
        }
        float3 mean = sum / cover;
        float variance = dot(fmax(squares / cover - mean * mean, 0.0f), (float3)(1));
        float weight = cover * pown(1 + variance / 16, -4);
        colour += weight * mean;
        total += weight;
    }
    size_t here = (size_t)y * width + x;
    painting[here] = (uchar4)(convert_uchar3_sat_rte(colour / total), photo[here].w);
}
"""
_SHADER = """
#version 330
uniform sampler2D painting;
in vec2 place;
out vec4 colour;
void main() { colour = texture(painting, vec2(place.x, 1.0 - place.y)); }
"""
_PIXELS_PER_RADIUS, _RADII = 160, (2, 6)


class Painting:
    def __init__(self, gl: Any, bridge: Bridge, pixels: NDArray[np.uint8]) -> None:
        height, width = pixels.shape[:2]
        self.size = (width, height)
        limit = min(gl.info["GL_MAX_TEXTURE_SIZE"], gl.info["GL_MAX_RENDERBUFFER_SIZE"])
        if max(self.size) > limit:
            raise ArgumentError(
                f"The picture is {width}x{height}, but this GL driver stops at {limit} pixels a side. Scale it down."
            )
        self._bridge = bridge
        self._photo = bridge.share(gl.texture(self.size, 4, np.ascontiguousarray(pixels)), access="r")
        self._texture = gl.texture(self.size, 4)
        self._painting = bridge.share(self._texture, access="w")
        self._paint = build_kernel(bridge.context, _KERNEL, "paint") if bridge.compute == "opencl" else None
        self._triangle = covering_triangle(gl, _SHADER)
        self.route = self._painting.route

    def settle(self) -> None:
        radius = np.int32(np.clip(min(self.size) // _PIXELS_PER_RADIUS, *_RADII))
        with self._bridge.acquire(self._photo, self._painting) as (photo, painting):
            if self._paint is None:
                numpy_kernels.paint(photo, painting, int(radius))
            else:
                self._paint(self._bridge.queue, self.size, None, photo.data, painting.data, radius)

    def advance(self, seconds: float) -> None:
        """A painting stands still."""

    def draw(self, target: Any) -> None:
        target.use()
        self._texture.use()
        self._triangle.render()
