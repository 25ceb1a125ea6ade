"""Drive a Gymnasium vector environment from its pixels. With no display, run it with MUJOCO_GL=egl."""

import gymnasium as gym
import imageio.v3 as imageio
import torch

from gfxbridge.mujoco import BatchRenderer

COUNT, SIZE = 4, 84
envs = gym.make_vec("Ant-v5", COUNT, vectorization_mode="sync")
envs.reset(seed=0)
model, worlds = envs.get_attr("model")[0], envs.get_attr("data")
model.vis.quality.shadowsize = 512  # MuJoCo would draw 4096 × 4096 for each picture.
policy = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 8, 4), torch.nn.Flatten(), torch.nn.Linear(8 * 20 * 20, 8))

with BatchRenderer(model, COUNT, SIZE, SIZE, arrays="torch") as renderer, torch.no_grad():
    for _ in range(5):
        rgb, metres, _ = renderer.render(worlds, "track", depth=True)  # on the GPU, if torch has one
        pixels = torch.cat([rgb / 255, 1 / metres[..., None]], dim=3).permute(0, 3, 1, 2)
        actions = torch.normal(policy.to(rgb.device)(pixels), 1.0).tanh()
        envs.step(actions.cpu().numpy())
print(f"rgb {tuple(rgb.shape)} on {rgb.device.type}, nearest {metres.min():.1f} m")
imageio.imwrite("ants.png", torch.hstack(list(rgb)).cpu().numpy())
