"""Watch heat spread beside its flow, and record it. On a server with no display, open the address that is printed."""

import torch

import gfxbridge as gb

heat = torch.zeros(240, 320, device="cuda" if torch.cuda.is_available() else "cpu")

with gb.Viewer("Heat", vsync=True, record="heat.mp4", fps=60) as viewer:
    for step in range(90):
        row, column = 120 + int(70 * torch.tensor(step / 7).sin()), 25 + 3 * step
        heat[row - 6 : row + 6, column - 6 : column + 6] += 1
        heat = torch.nn.functional.avg_pool2d(heat[None], 7, stride=1, padding=3)[0]
        flow = torch.hypot(*torch.gradient(heat))
        panels = {"heat": gb.Panel(heat, range=(0, 1), colormap="inferno"), "flow": gb.Panel(flow, range="auto")}
        if not viewer.show(panels):
            break
print(f"Recorded {step + 1} frames in heat.mp4")
