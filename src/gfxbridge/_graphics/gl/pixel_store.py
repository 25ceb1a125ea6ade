"""The settings under which pixel transfers are tight and exact."""

from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.features import Features

# Of compatibility contexts.
NEUTRAL_TRANSFER = {
    **dict.fromkeys((GL.RED_SCALE, GL.GREEN_SCALE, GL.BLUE_SCALE, GL.ALPHA_SCALE, GL.DEPTH_SCALE), 1.0),
    **dict.fromkeys((GL.RED_BIAS, GL.GREEN_BIAS, GL.BLUE_BIAS, GL.ALPHA_BIAS, GL.DEPTH_BIAS), 0.0),
    **dict.fromkeys((GL.MAP_COLOR, GL.MAP_STENCIL, GL.INDEX_SHIFT, GL.INDEX_OFFSET), 0.0),
}


def packing(features: Features) -> dict[int, int]:
    zeroed = [GL.PACK_ROW_LENGTH, GL.PACK_SKIP_ROWS, GL.PACK_SKIP_PIXELS]
    if not features.es:
        zeroed += GL.PACK_IMAGE_HEIGHT, GL.PACK_SKIP_IMAGES, GL.PACK_SWAP_BYTES
    if "GL_MESA_pack_invert" in features.extensions:
        zeroed.append(GL.PACK_INVERT_MESA)
    if "GL_ANGLE_pack_reverse_row_order" in features.extensions:
        zeroed.append(GL.PACK_REVERSE_ROW_ORDER_ANGLE)
    return {GL.PACK_ALIGNMENT: 1} | dict.fromkeys(zeroed, 0)


def unpacking(features: Features) -> dict[int, int]:
    zeroed = [GL.UNPACK_ROW_LENGTH, GL.UNPACK_SKIP_ROWS, GL.UNPACK_SKIP_PIXELS]
    zeroed += GL.UNPACK_IMAGE_HEIGHT, GL.UNPACK_SKIP_IMAGES
    if not features.es:
        zeroed.append(GL.UNPACK_SWAP_BYTES)
    return {GL.UNPACK_ALIGNMENT: 1} | dict.fromkeys(zeroed, 0)
