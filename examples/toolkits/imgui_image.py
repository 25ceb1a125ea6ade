"""Show an OpenCL array in a Dear ImGui window, with imgui-bundle."""

import pyopencl.array
from imgui_bundle import hello_imgui, imgui
from pyopencl.elementwise import ElementwiseKernel

import gfxbridge as gb


def gui():
    imgui.text(f"Route: {screen.route.name}")
    imgui.image(imgui.ImTextureRef(screen.name), (256, 256))  # ImGui's name for a texture is GL's.


hello_imgui.manual_render.setup_from_gui_function(gui, window_size=(272, 300), fps_idle=0)
with gb.connect(compute="opencl") as bridge:  # It closes while ImGui's context still exists.
    screen = bridge.texture((256, 256, 4), "u1")
    image = pyopencl.array.empty(bridge.queue, (256, 256, 3), "f4")
    source = "rgb[i] = .5f + .5f * sin(hypot(i / 3 % 256 - 128.f, i / 768 - 64.f) / 8 - t + i % 3)"
    rings = ElementwiseKernel(bridge.context, "float *rgb, float t", source)
    for frame in range(10):
        rings(image, frame / 4)
        screen.write(image)
        hello_imgui.manual_render.render()
    print(screen.route)
hello_imgui.manual_render.tear_down()
