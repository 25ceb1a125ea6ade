"""Rasterise a mesh from a batch of cameras, into depth and the id of the face at each pixel."""

import moderngl
import torch

import gfxbridge as gb

VERTEX = """#version 330
uniform mat4 view; in vec3 position; out float depth;
void main() {
    vec3 p = (view * vec4(position, 1)).xyz;
    depth = -p.z;
    gl_Position = vec4(2 * p.xy, depth - 0.2, depth);  // A 53° lens that sees from 0.1 to infinity.
}"""
FRAGMENT = """#version 330
in float depth; layout(location = 0) out float metres; layout(location = 1) out int face;
void main() { metres = depth; face = gl_PrimitiveID + 1; }"""


class Rasteriser:
    """It has a context of its own, so it works on any thread, and beside any other GL program."""

    def __init__(self, vertices, faces, cameras, size=(128, 128)):
        self.context = gb.gl.Context(compute=vertices.device)
        with self.context:
            gl, self.bridge = self.context.moderngl, gb.connect(compute=vertices.device, arrays="torch")
            positions, indices = gl.buffer(reserve=vertices.numel() * 4), gl.buffer(faces.int().cpu().numpy())
            self.vertices = self.bridge.share(positions, dtype="f4", shape=vertices.shape, access="w")
            self.mesh = gl.vertex_array(gl.program(VERTEX, FRAGMENT), [(positions, "3f", "position")], indices)
            pictures = [gl.texture(size, 1, dtype=dtype) for dtype in ("f4", "i4")]
            self.target = gl.framebuffer(pictures, gl.depth_texture(size))
            self.frames = [self.bridge.frames(self.bridge.share(each, access="r"), cameras) for each in pictures]
            self.target.use()
            gl.enable(moderngl.DEPTH_TEST)

    def __call__(self, vertices, views):
        """`views` take the world to each camera. Where there is no face, the depth is 0 and the id is -1."""
        with self.context:
            self.vertices.write(vertices)
            for slot, view in enumerate(views):
                self.mesh.program["view"].write(view.T.contiguous().numpy())
                self.target.clear()
                self.mesh.render()
                for frames in self.frames:
                    frames.capture(slot)
            depth, ids = self.bridge.read(*self.frames, flip=True)  # one hand-off for the whole batch
        return depth[..., 0], ids[..., 0] - 1


def orbit(angle, distance=3.5):
    cos, sin = angle.cos(), angle.sin()
    return torch.tensor([[cos, 0, -sin, 0], [0, 1, 0, 0], [sin, 0, cos, -distance], [0, 0, 0, 1]])


device = "cuda" if torch.cuda.is_available() else "cpu"
octahedron = torch.cat([torch.eye(3), -torch.eye(3)]).to(device)
faces = torch.cartesian_prod(*torch.tensor([[0, 3], [1, 4], [2, 5]]))
views = [orbit(angle) for angle in torch.arange(16) * torch.pi / 8]

depth, ids = Rasteriser(octahedron, faces, len(views))(octahedron, views)
print(
    f"depth {tuple(depth.shape)}, nearest {depth[ids >= 0].min():.1f}; the first camera sees {ids[0].unique().tolist()}"
)
