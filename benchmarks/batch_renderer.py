"""Many MuJoCo worlds to one torch batch: `BatchRenderer` and `bridge.frames` beside `mujoco.Renderer`, in one run.

Needs MuJoCo, Gymnasium and torch, and MUJOCO_GL=egl where there is no display. Each step draws every world, runs a
convolution on the batch, and waits for it. Every contender's pictures are checked before it is timed. The targets are
for an NVIDIA GPU, and a missed one is only reported.
"""

import argparse
import copy
import mmap
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import torch

import gfxbridge as gb
from gfxbridge._cli.bench import table
from gfxbridge._cli.bench.timing import medians
from gfxbridge.mujoco import BatchRenderer, PixelObservations

# An arm over a textured table, with MuJoCo's usual multisampling.
SCENE = """
<mujoco>
  <asset>
    <texture name="grid" type="2d" builtin="checker" width="64" height="64" rgb1=".2 .3 .4" rgb2=".5 .6 .7"/>
    <material name="grid" texture="grid" texrepeat="6 6"/>
  </asset>
  <default><geom type="capsule" size=".04" rgba=".9 .6 .2 1"/><joint axis="0 1 0"/></default>
  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3" castshadow="{shadows}"/>
    <camera name="front" pos="0 -1.4 .9" xyaxes="1 0 0 0 .45 1"/>
    <geom type="plane" size="1 1 .1" material="grid" rgba="1 1 1 1"/>
    <body><joint axis="0 0 1"/><geom fromto="0 0 0 0 0 .3"/>
      <body pos="0 0 .3"><joint/><geom fromto="0 0 0 .3 0 .1"/>
        <body pos=".3 0 .1"><joint/><geom fromto="0 0 0 .2 0 0"/><geom type="sphere" pos=".2 0 0" size=".06"/></body>
      </body>
    </body>
    <geom type="box" pos="-.4 -.2 .06" size=".06 .06 .06" rgba=".8 .1 .1 1"/>
    <geom type="cylinder" pos=".4 -.3 .08" size=".05 .08" rgba=".1 .7 .2 1"/>
  </worldbody>
</mujoco>
"""
SCENES = {"no shadows": "false", "MuJoCo's usual shadows": "true"}
CAMERA = "front"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEER, BATCH, FRAMES = "mujoco.Renderer, one pinned upload", "BatchRenderer", "bridge.frames"
EACH, FLOOR = "a read after each picture", "the floor: drawing, and no pictures"
OWN_MODELS, ONE_MODEL = "BatchRenderer, a model for each", "BatchRenderer, one model"
# For RGB, RGB and depth, and those with segmentation: the least speed-up over the peer.
TARGETS = {1: {BATCH: 1.8, FRAMES: 2}, 2: {BATCH: 2.5}, 3: {}}
KINDS = ("RGB", "depth", "segmentation")


def posed(models):
    worlds, random = [mujoco.MjData(model) for model in models], np.random.default_rng(0)
    for world in worlds:
        world.qpos = random.uniform(-1, 1, world.model.nq)
        mujoco.mj_forward(world.model, world)
    return worlds


def randomised(model, seed):
    """Its own colours, sizes and light. The floor's size is among them."""
    own, random = copy.copy(model), np.random.default_rng(seed)
    own.geom_rgba[:, :3] = random.uniform(0.2, 1, (own.ngeom, 3))
    own.geom_size[:] *= random.uniform(0.8, 1.2, (own.ngeom, 1))
    own.light_diffuse[:] = random.uniform(0.4, 1, 3)
    own.light_pos[:] += random.uniform(-0.5, 0.5, 3)
    return own


def through_the_host(renderer, worlds, kinds):
    forms = [((3,), torch.uint8), ((), torch.float32), ((2,), torch.int32)][:kinds]
    shape = len(worlds), renderer.height, renderer.width
    pinned = [torch.empty(shape + channels, dtype=dtype, pin_memory=DEVICE == "cuda") for channels, dtype in forms]
    arrays = [each.numpy() for each in pinned]
    modes = None, renderer.enable_depth_rendering, renderer.enable_segmentation_rendering

    def render():
        for slot, world in enumerate(worlds):
            renderer.update_scene(world, CAMERA)
            renderer.disable_depth_rendering()
            renderer.disable_segmentation_rendering()
            for enable, array in zip(modes, arrays, strict=False):
                if enable:
                    enable()
                renderer.render(out=array[slot])
        return [each.to(DEVICE, non_blocking=True) for each in pinned]

    return render


class ByHand(ExitStack):
    """A program that calls `mjr_render` itself."""

    def __init__(self, model, worlds, size):
        super().__init__()
        self._model, self._worlds, self._view = model, worlds, mujoco.MjrRect(0, 0, size, size)
        self._scene, self._option, self._camera = mujoco.MjvScene(model, 100), mujoco.MjvOption(), mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(CAMERA).id
        self._gl = mujoco.GLContext(size, size)
        self.callback(self._gl.free)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
        self.callback(self._context.free)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        bridge = self.enter_context(gb.connect(arrays="torch"))
        self._picture = bridge.share(gb.gl.Framebuffer(self._context.offFBO, "color"), access="r")[:size, :size]
        self._frames = bridge.frames(self._picture, len(worlds))
        self._batch = torch.zeros((len(worlds), size, size, 3), dtype=torch.uint8, device=DEVICE)
        self.callback(self._gl.make_current)

    def _drawn(self):
        self._gl.make_current()
        model, scene, everything = self._model, self._scene, int(mujoco.mjtCatBit.mjCAT_ALL)
        for slot, world in enumerate(self._worlds):
            mujoco.mjv_updateScene(model, world, self._option, None, self._camera, everything, scene)
            mujoco.mjr_render(self._view, scene, self._context)
            yield slot

    def with_frames(self):
        for slot in self._drawn():
            self._frames.capture(slot)
        return [self._frames.read(flip=True, channels="RGB")]

    def one_by_one(self):
        for slot in self._drawn():
            self._picture.read(self._batch[slot], flip=True, channels="RGB")
        return [self._batch]

    def floor(self):
        for _ in self._drawn():
            pass
        mujoco.mjr_finish()
        return [self._batch]


def compare(title, contenders, seconds):
    """Each contender's speed-up over the first, which is the peer."""
    peer = next(iter(contenders))
    expected = [each.clone() for each in contenders[peer]()]
    for name in contenders.keys() - {peer, FLOOR, ONE_MODEL}:
        if not all(torch.equal(*pair) for pair in zip(contenders[name](), expected, strict=True)):
            raise AssertionError(f"{name} gave a wrong result")
    weights = torch.ones((8, 3, 8, 8), device=DEVICE)

    def step(render):
        torch.conv2d(render()[0].permute(0, 3, 1, 2) / 255, weights, stride=4)
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    times = medians({name: lambda render=render: step(render) for name, render in contenders.items()}, seconds)
    gains = {name: times[peer] / time for name, time in times.items()}
    lines = [(name, f"{times[name] / 1000:.2f}", f"{gains[name]:.2f}") for name in times]
    print(table([(title, "ms", "speed-up"), *lines]))
    return gains


def rows(scene, count, size, most_kinds, seconds):
    model = mujoco.MjModel.from_xml_string(SCENE.format(shadows=SCENES[scene]))
    worlds = posed([model] * count)
    with (
        mujoco.Renderer(model, size, size) as peer,
        BatchRenderer(model, count, size, size, arrays="torch") as ours,
        ByHand(model, worlds, size) as by_hand,
    ):
        for kinds in range(1, most_kinds + 1):

            def batch(kinds=kinds):
                return ours.render(worlds, CAMERA, depth=kinds > 1, segmentation=kinds > 2)[:kinds]

            contenders = {PEER: through_the_host(peer, worlds, kinds), BATCH: batch}
            if kinds == 1:
                contenders |= {FRAMES: by_hand.with_frames, EACH: by_hand.one_by_one, FLOOR: by_hand.floor}
            title = f"{count} of {size}², {', '.join(KINDS[:kinds])}; {scene}; {ours.route.name}"
            gains = compare(title, contenders, seconds)
            for name, least in TARGETS[kinds].items():
                judge(name, gains[name], least=least)
            print(flush=True)


def judge(name, ratio, least=None, most=None):
    is_met, target = (ratio >= least, f"≥ {least}") if least else (ratio <= most, f"≤ {most}")
    print(f"  {'met   ' if is_met else 'MISSED'} {name}: {ratio:.2f} (target {target})", flush=True)


def mebibytes():
    """In use on the host, by this process, and on the GPU."""
    free, total = torch.cuda.mem_get_info() if DEVICE == "cuda" else (0, 0)
    return (int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE + total - free) / 2**20


def looks(count, size, seconds):
    model = mujoco.MjModel.from_xml_string(SCENE.format(shadows="false"))
    alike, unlike = posed([model] * count), posed([randomised(model, seed) for seed in range(count)])
    pinned = torch.empty((count, size, size, 3), dtype=torch.uint8, pin_memory=DEVICE == "cuda")
    with ExitStack() as stack:

        def batch_of(worlds):
            renderer = stack.enter_context(BatchRenderer(model, count, size, size, arrays="torch"))
            return lambda: renderer.render(worlds, CAMERA)[:1]

        def renderer_for_each(worlds):
            peers = [stack.enter_context(mujoco.Renderer(world.model, size, size)) for world in worlds]

            def render():
                for peer, world, out in zip(peers, worlds, pinned.numpy(), strict=True):
                    peer.update_scene(world, CAMERA)
                    peer.render(out=out)
                return [pinned.to(DEVICE, non_blocking=True)]

            return render

        batch_of(alike)()  # The drivers' own memory is not counted.
        makers = {
            ONE_MODEL: partial(batch_of, alike),
            OWN_MODELS: partial(batch_of, unlike),
            "a mujoco.Renderer for each": partial(renderer_for_each, unlike),
        }
        contenders, memory = {}, {}
        for name, make in makers.items():
            before, contenders[name] = mebibytes(), make()
            contenders[name](), contenders[name]()
            memory[name] = mebibytes() - before
        title = f"{count} of {size}², each with its own colours, sizes and light"
        gains = compare(title, dict(reversed(contenders.items())), seconds)
    judge("speed-up", gains[OWN_MODELS], least=2)
    judge("time beside one model", gains[ONE_MODEL] / gains[OWN_MODELS], most=1.15)
    print(table([("Memory, host and GPU", "MiB"), *((name, f"{each:.0f}") for name, each in memory.items())]))
    judge("memory beside one model", memory[OWN_MODELS] / max(memory[ONE_MODEL], 1), most=1.5)
    print(flush=True)


def ants(count, size, shadows, seconds):
    """Gymnasium's workers each draw their own picture. Both start alike, so their first pictures are equal."""

    def with_shadows(env):
        env.unwrapped.model.vis.quality.shadowsize = shadows
        return env

    make = partial(gym.make_vec, "Ant-v5", count, "async", {"context": "spawn"}, camera_name="track")
    drawn = make([with_shadows, gym.wrappers.AddRenderObservation], render_mode="rgb_array", height=size, width=size)
    with closing(drawn), closing(PixelObservations(make([with_shadows]), size, size, arrays="torch")) as ours:
        actions = np.zeros(ours.action_space.shape, np.float32)
        ours.reset(seed=0), drawn.reset(seed=0)
        contenders = {
            "AddRenderObservation, uploaded": lambda: [torch.from_numpy(drawn.step(actions)[0]).to(DEVICE)],
            "PixelObservations": lambda: [ours.step(actions)[0]],
        }
        gains = compare(f"a step of {count} asynchronous Ants, {size}², shadows of {shadows}²", contenders, seconds)
    judge("PixelObservations", gains["PixelObservations"], least=2)
    print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=64, help="how many worlds make a batch (default 64)")
    parser.add_argument("--sizes", type=int, nargs="*", default=[84, 256], help="for one model (default 84 256)")
    parser.add_argument("--seconds", type=float, default=0.2, help="how long to time each contender (default 0.2)")
    parser.add_argument("--segmentation", action="store_true", help="add rows with segmentation")
    parser.add_argument("--shadows", action="store_true", help="add rows with MuJoCo's usual 4096² shadow map")
    parser.add_argument("--looks", action="store_true", help="add rows in which each world has its own model")
    parser.add_argument("--ants", type=int, metavar="N", help="add rows for N asynchronous Gymnasium environments")
    arguments = parser.parse_args()
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    print(f"{device}, MuJoCo {mujoco.__version__}, torch {torch.__version__}\n")
    for scene in list(SCENES)[: 1 + arguments.shadows]:
        for size in arguments.sizes:
            rows(scene, arguments.worlds, size, 2 + arguments.segmentation, arguments.seconds)
    if arguments.looks:
        looks(arguments.worlds, 84, arguments.seconds)
    if arguments.ants:
        for shadows in (4096, 512):  # MuJoCo's usual size, and one that suits the pictures
            ants(arguments.ants, 84, shadows, arguments.seconds)


if __name__ == "__main__":
    main()
