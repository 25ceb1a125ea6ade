"""Show an OpenCL array in a napari image layer, under napari's own colour map and contrast limits."""

import napari
import numpy as np
import pyopencl.array
from napari.qt import get_qapp
from pyopencl.elementwise import ElementwiseKernel

import gfxbridge as gb

viewer = napari.Viewer()
layer = viewer.add_image(np.zeros((256, 256), "f4"), contrast_limits=(-1, 1), colormap="magma")
canvas = viewer.window._qt_viewer.canvas  # napari has no public way to a layer's texture.
node = canvas.layer_to_visual[layer].node
viewer.screenshot(flash=False)  # The first draw uploads the layer's own data.

node.canvas.set_current()
bridge = gb.connect(compute="opencl")
screen = bridge.share(node._texture, access="w")
image = pyopencl.array.empty(bridge.queue, (256, 256), "f4")
source = "v[i] = sin(hypot(i % 256 - 128.f, i / 256 - 64.f) / 8 - t)"
rings = ElementwiseKernel(bridge.context, "float *v, float t", source)

for frame in range(10):
    rings(image, frame / 4)
    node.canvas.set_current()
    screen.write(image)
    node.update()  # Not layer.refresh(), which would upload layer.data over the write.
    get_qapp().processEvents()
print(screen.route)
