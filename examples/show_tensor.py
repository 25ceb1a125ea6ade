"""Show a tensor in a window. On a GPU it never visits the host."""

import torch

import gfxbridge as gb

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
y, x = torch.meshgrid(torch.linspace(-9, 9, 360), torch.linspace(-16, 16, 640), indexing="ij")
x, y, phase = x.to(device), y.to(device), torch.arange(3, device=device).view(3, 1, 1)

with gb.Viewer("Ripples", vsync=True) as viewer:
    for frame in range(60):
        ripples = torch.cos(torch.hypot(x - 6, y) - frame / 10 + phase) * torch.cos(torch.hypot(x + 6, y) - frame / 15)
        if not viewer.show(0.5 + 0.5 * ripples):  # float32 CHW, from 0 to 1
            break
    print(viewer.route)
