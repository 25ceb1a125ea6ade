"""Write a tensor to a wgpu texture, and read it back as a model's input. On a GPU it never visits the host."""

import torch
import wgpu

import gfxbridge as gb

gb.wgpu.enable()  # before wgpu makes its device
device = wgpu.get_default_device()
usage = "TEXTURE_BINDING|STORAGE_BINDING"  # which let gfxbridge move it by compute passes
texture = device.create_texture(size=(640, 360, 1), format="rgba8unorm", usage=usage)

with gb.connect(device, arrays="torch") as bridge:
    screen = bridge.share(texture)
    picture = torch.rand(3, 360, 640, device="cuda" if torch.cuda.is_available() else "cpu")
    screen.write(picture, layout="CHW")  # Whatever wgpu draws next sees it.

    seen = screen.read(dtype="f4", channels="RGB", layout="CHW")
    print(f"{tuple(seen.shape)} came back within {255 * (seen - picture).abs().max():.1f} levels.")
    print(screen.route)
