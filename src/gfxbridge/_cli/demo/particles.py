"""A million particles in a vertex buffer: OpenCL, or else NumPy, moves them and GL draws them."""

from typing import Any

import moderngl
import numpy as np

from gfxbridge._api.bridge import Bridge
from gfxbridge._cli.demo import numpy_kernels
from gfxbridge._cli.demo.programs import build_kernel, covering_triangle

_COUNT = 1_000_000
_LIFETIME_SECONDS, _STEPS_PER_LIFETIME = 9.0, 48
_START = 2.5  # a moment from which the flow settles into a shape that fills the frame

# Particles leave a ring and drift in a swirling flow, so together they form a sheet that folds like smoke.
# Each is (x, y, z, age). Time is in lifetimes, and a negative age is the wait until birth.
_KERNEL = """
float3 wave(float3 turns) {  // close to a sine, and much cheaper on a CPU
    float3 t = turns - floor(turns) - 0.5f;
    t *= 8 - 16 * fabs(t);
    return t * (0.775f + 0.225f * fabs(t));
}

// No wave depends on its own axis, so the waves fold the sheet without bunching it up.
float3 flow(float3 p, float time) {
    float3 broad = wave(p.yzx * 0.55f + (float3)(0.1f, 0.4f, 0.7f) + time * 0.35f);
    float3 fine = wave(p.zxy * 1.25f + (float3)(0.6f, 0.2f, 0.9f) - time * 0.6f);
    return (float3)(p.x * 0.8f, 0, 0) + 0.95f * broad + 0.62f * fine;
}

kernel void drift(global float4 *particles, float time, float step) {
    uint id = get_global_id(0);
    float3 p = particles[id].xyz;
    float age = particles[id].w + step;
    if (age >= 1) age -= 1;
    if (age >= 0 && age < step) {
        float angle = 2.0f * id / get_global_size(0);
        p = 0.62f * (float3)(cospi(angle), sinpi(angle), 0);
        step = age;
    }
    particles[id] = (float4)(p + step * flow(p, time - step / 2), age);
}
"""
_POINT = """
#version 330
uniform float turn;
in vec4 particle;
out vec3 light;
void main() {
    float age = particle.w;
    float x = particle.x * cos(turn) + particle.z * sin(turn), z = particle.z * cos(turn) - particle.x * sin(turn);
    gl_Position = vec4(x * 9.0 / 16.0, particle.y, 0.0, 1.5 - 0.15 * z);
    light = mix(vec3(1.0, 0.42, 0.08), vec3(0.95, 0.10, 0.32), smoothstep(0.05, 0.35, age));
    light = mix(light, vec3(0.22, 0.20, 1.0), smoothstep(0.3, 0.6, age));
    light = mix(light, vec3(0.04, 0.65, 1.0), smoothstep(0.55, 0.85, age));
    light *= smoothstep(0.0, 0.12, age) * (1.0 - smoothstep(0.75, 1.0, age)) * (0.45 + age);
}
"""
_ADD_LIGHT = """
#version 330
in vec3 light;
out vec4 colour;
void main() { colour = vec4(light, 1.0); }
"""
_DEVELOP = """
#version 330
uniform sampler2D film;
in vec2 place;
out vec4 colour;
void main() {
    vec2 texel = 1.0 / vec2(textureSize(film, 0));
    vec3 light = vec3(0.0);
    // Taps on a widening spiral, from ever coarser mip levels, soften the grain and add a glow.
    for (int i = 0; i < 12; i++) {
        vec2 direction = vec2(cos(2.4 * i), sin(2.4 * i)) * texel;
        float level = 2.0 + 0.3 * i;
        if (i < 4) light += 0.25 * textureLod(film, place + (vec2(i & 1, i >> 1) - 0.5) * texel, 0.0).rgb;
        light += 0.02 * textureLod(film, place + direction * exp2(level - 1.0), level).rgb;
    }
    vec3 night = vec3(0.002, 0.003, 0.009);
    colour = vec4(pow(1.0 - exp(-0.12 * light - night), vec3(1.0 / 1.9)), 1.0);
}
"""


class Particles:
    size = (1280, 720)

    def __init__(self, gl: Any, bridge: Bridge) -> None:
        self._gl, self._bridge, self._time = gl, bridge, _START
        self._particles = bridge.buffer((_COUNT, 4), np.float32)
        unborn = np.zeros((_COUNT, 4), np.float32)
        # The golden ratio spreads births evenly, where random ones would look grainy.
        unborn[:, 3] = np.arange(_COUNT) * (1 + 5**0.5) / 2 % 1 - 1
        self._particles.write(unborn)
        self._drift = build_kernel(bridge.context, _KERNEL, "drift") if bridge.compute == "opencl" else None
        self.route = self._particles.route

        vertices = gl.external_buffer(self._particles.name, unborn.nbytes)
        program = gl.program(vertex_shader=_POINT, fragment_shader=_ADD_LIGHT)
        self._points = gl.vertex_array(program, [(vertices, "4f", "particle")], mode=moderngl.POINTS)
        self._film = gl.texture(self.size, 4, dtype="f4")
        self._film.repeat_x = self._film.repeat_y = False
        self._exposure = gl.framebuffer(self._film)
        self._develop = covering_triangle(gl, _DEVELOP)

    def settle(self) -> None:
        """Run until every particle is born."""
        for _ in range(_STEPS_PER_LIFETIME + 1):
            self.advance(_LIFETIME_SECONDS)

    def advance(self, seconds: float) -> None:
        step = min(seconds / _LIFETIME_SECONDS, 1 / _STEPS_PER_LIFETIME)
        self._time += step
        with self._particles.acquire() as particles:
            if self._drift is None:
                numpy_kernels.drift(particles, self._time, step)
            else:
                times = np.float32(self._time), np.float32(step)
                self._drift(self._bridge.queue, (_COUNT,), None, particles.data, *times)

    def draw(self, target: Any) -> None:
        gl = self._gl
        self._exposure.use()
        self._exposure.clear()
        gl.enable(moderngl.BLEND)
        gl.blend_func = moderngl.ONE, moderngl.ONE
        self._points.program["turn"] = 0.5 * np.sin(self._time - 1)
        self._points.render(vertices=_COUNT)
        gl.disable(moderngl.BLEND)
        self._film.build_mipmaps(max_level=6)
        target.use()
        self._film.use()
        self._develop.render()
