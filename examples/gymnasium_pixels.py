"""Drive a randomised Gymnasium vector environment from its pixels. It needs no display."""

import gymnasium as gym
import imageio.v3 as imageio
import torch

from gfxbridge.mujoco import PixelObservations


class Randomised(gym.Wrapper):
    def reset(self, **options):
        result, model, random = super().reset(**options), self.unwrapped.model, self.np_random
        model.geom_rgba[:, :3] = random.uniform(0.2, 1, (model.ngeom, 3))
        model.light_diffuse[:] = random.uniform(0.4, 1)
        model.mat_texrepeat[:] = random.uniform(20, 80)
        return result


if __name__ == "__main__":
    envs = gym.make_vec("Ant-v5", 4, "async", wrappers=[Randomised], max_episode_steps=2)
    envs = PixelObservations(envs, 84, 84, camera="track", layout="CHW", arrays="torch")
    history = [envs.reset(seed=0)[0]]  # on the GPU, if torch has one
    policy = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 4), torch.nn.Flatten(), torch.nn.Linear(8 * 20 * 20, 8))
    for _ in range(3):
        actions = torch.normal(policy.to(history[-1].device)(history[-1] / 255), 1.0).tanh()
        history.append(envs.step(actions.detach().cpu().numpy())[0])
    envs.close()
    print(f"pictures {tuple(history[-1].shape)} on {history[-1].device.type}")
    # A row for each step. The last is of new episodes, with new looks.
    imageio.imwrite("ants.png", torch.stack(history).permute(0, 3, 1, 4, 2).reshape(4 * 84, 4 * 84, 3).cpu().numpy())
