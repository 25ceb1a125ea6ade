"""A field and its middle row, which torch computes and fastplotlib plots. On a GPU they never visit the host."""

import fastplotlib as fpl
import numpy as np
import torch

import gfxbridge as gb

gb.wgpu.enable()  # before wgpu makes its device
figure = fpl.Figure(shape=(1, 2), size=(900, 450), canvas_kwargs={"title": "Waves"})
image = figure[0, 0].add_image(np.zeros((256, 256), "f4"), vmin=-1, vmax=1, cmap="viridis")
line = figure[0, 1].add_line(np.linspace((-9, -9), (9, 9), 256, dtype="f4"))  # The camera is fitted to these.
bridge = gb.connect(figure.renderer.device, arrays="torch")
shared_image, shared_line = bridge.share(image), bridge.share(line)

x = torch.linspace(-9, 9, 256, device="cuda" if torch.cuda.is_available() else "cpu")
phase = torch.hypot(x - 3, x[:, None]) * 2


def update():
    field = phase.sub_(0.1).cos()
    shared_image.write(field)
    shared_line.write(torch.stack([x, 6 * field[128], 0 * x], dim=1))


figure.add_animations(update)
figure.show()
fpl.loop.run()
