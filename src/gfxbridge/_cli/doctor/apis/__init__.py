"""All that doctor's survey knows of each API."""

import sys

from gfxbridge._cli.doctor.apis.base import ComputeAPI, GraphicsAPI
from gfxbridge._cli.doctor.apis.compute import CUDA, NumPy, OpenCL
from gfxbridge._cli.doctor.apis.d3d11 import Direct3D11
from gfxbridge._cli.doctor.apis.gl import OpenGL

GRAPHICS: tuple[GraphicsAPI, ...] = (OpenGL(), Direct3D11()) if sys.platform == "win32" else (OpenGL(),)
COMPUTE: tuple[ComputeAPI, ...] = (CUDA(), OpenCL(), NumPy())
