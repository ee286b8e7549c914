"""A texture atlas, shaded and prefiltered, so that a pixel costs one lookup.

A small frame must match a downsampled large one. So each texture is stored at every pair of horizontal
and vertical filter widths (a ripmap), and a pixel samples the pair that matches its footprint.
A texel has premultiplied brightness in its low byte and transmittance in its high byte.
"""

import numpy as np

from env_bridge.sim.jit import compile_inner

TEXTURE_SIDE = 16
FOOTPRINTS = np.array([0.8, 1.3, 2.1, 3.5, 6, 14])  # of a pixel, in texels
FILTER_WIDTHS = np.array([1, 1.8, 2.7, 4.3, 7, 16])  # wider, as a lookup is off by up to half a texel
LEVEL_COUNT = len(FILTER_WIDTHS)
TEXTURE_SIZE = LEVEL_COUNT * LEVEL_COUNT * TEXTURE_SIDE * TEXTURE_SIDE
# The offset of a face's texture is a multiple of TEXTURE_SIZE, plus bit i if box i omits that face.
CULLED_BITS = 0xFF

RED, GREEN, BLUE = np.eye(3)
GRAY = np.array([0.299, 0.587, 0.114])  # OpenCV's weights
HORIZON, ZENITH = np.array([192, 216, 255]), np.array([120, 167, 255])

_QUARTER_TEXELS = (np.arange(4 * TEXTURE_SIDE + 1) + 0.5) / 4
_LEVEL_BY_FOOTPRINT = np.abs(np.log(_QUARTER_TEXELS[:, None] / FOOTPRINTS)).argmin(axis=1)


@compile_inner
def get_filter_offset(footprint_u: float, footprint_v: float) -> int:
    """The offset in a texture of the filter level for a pixel footprint, given in blocks."""
    level_u = _LEVEL_BY_FOOTPRINT[np.uint64(min(abs(footprint_u), 1.0) * (4 * TEXTURE_SIDE))]
    level_v = _LEVEL_BY_FOOTPRINT[np.uint64(min(abs(footprint_v), 1.0) * (4 * TEXTURE_SIDE))]
    return (level_u * LEVEL_COUNT + level_v) * TEXTURE_SIDE * TEXTURE_SIDE


@compile_inner
def get_texel_index(coordinate: float) -> int:
    return int(coordinate * TEXTURE_SIDE + 2.0**40) & (TEXTURE_SIDE - 1)


@compile_inner
def composite_texel(texel: int, background: int) -> int:
    return min(255, (texel & 255) + ((background * (texel >> 8) + 255) >> 8))


@compile_inner
def sample_sky(atlas: np.ndarray, slope: float) -> int:
    """The last two atlas entries are the sky's brightness at the horizon and the zenith."""
    return int(atlas[-2] + (float(atlas[-1]) - atlas[-2]) * min(1.0, max(0.0, 3 * slope)))


def build_atlas(textures: list[np.ndarray], channel_weights: np.ndarray) -> np.ndarray:
    """Build one channel's atlas from RGBA textures in [0, 255], indexed [row, column]."""
    distances = np.abs(np.arange(TEXTURE_SIDE)[:, None] - np.arange(TEXTURE_SIDE))
    distances = np.minimum(distances, TEXTURE_SIDE - distances)
    filters = np.clip(FILTER_WIDTHS[:, None, None] / 2 + 0.5 - distances, 0, 1)
    filters[-1] = 1
    filters /= filters.sum(axis=2, keepdims=True)

    images = np.array(textures, dtype=float).reshape(-1, TEXTURE_SIDE, TEXTURE_SIDE, 4)
    alpha = images[..., 3] / 255
    planes = np.stack([images[..., :3] @ channel_weights * alpha, 255 * (1 - alpha)])
    value, transmittance = (
        np.einsum("aui,ptji,bvj->ptabuv", filters, planes, filters, optimize=True).round().astype(np.uint16)
    )
    return np.append(
        value | transmittance << 8, np.round([HORIZON @ channel_weights, ZENITH @ channel_weights])
    ).astype(np.uint16)
