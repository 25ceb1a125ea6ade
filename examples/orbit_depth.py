"""Orbit a camera over depth in metres. Drag to turn, scroll to come closer, right-click to measure, Escape to end."""

from math import cos, inf, sin

import torch

import gfxbridge as gb

torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
down, right = torch.meshgrid(torch.linspace(-0.3, 0.3, 360), torch.linspace(-0.4, 0.4, 480), indexing="ij")
centres, radii = torch.tensor([[0, 0, 0], [1.5, 1.5, -0.4], [-1, -2.5, -0.2]]), torch.tensor([1, 0.6, 0.8])


def render(turn, tilt, distance):
    """Three balls on a floor. The sky is infinitely far."""
    back = torch.tensor([cos(turn) * cos(tilt), sin(turn) * cos(tilt), sin(tilt)])
    side, eye = torch.tensor([-sin(turn), cos(turn), 0]), back * distance
    rays = right[..., None] * side - down[..., None] * torch.linalg.cross(back, side) - back
    a, b, c = rays.square().sum(-1, True), rays @ (centres - eye).T, (centres - eye).square().sum(-1) - radii**2
    hits = torch.cat([(b - (b * b - a * c).sqrt()) / a, (-1 - eye[2]) / rays[..., 2:]], -1)
    return hits.where(hits > 0, inf).amin(-1)


turn, tilt, distance = 0.0, 0.4, 7.0
with gb.Viewer("Depth", vsync=True) as viewer:
    while viewer.show(depth := render(turn, tilt, distance), range=(3, 13), colormap="turbo"):
        mouse = viewer.mouse
        turn, tilt = turn - mouse.drag[0] / 200, min(max(tilt + mouse.drag[1] / 200, 0), 1.5)
        distance *= 0.9**mouse.scroll
        if mouse.pixel and "right" in mouse.buttons:
            print(f"{depth[mouse.pixel]:.2f} m")
