"""The camera, and the scratch buffers of one frame."""

from math import cos, radians, sin, tan

import numpy as np

from env_bridge.sim.jit import compile_inner
from env_bridge.sim.state import EYE_HEIGHT, Record, make_dtype

VIEW_DISTANCE = 96.0  # the six chunks of Malmo's settings
TAN_HALF_FOV = tan(radians(70 / 2))
SPANS_PER_SLICE = 256
MAX_SLICES = 8192

SPAN = make_dtype(first="i4", end="i4", texture="i4", opaque="?", is_horizontal="?", plane="f8")
SLICE = make_dtype(first="i4", end="i4")  # a range of `view.spans`
SCANLINE = make_dtype(height="f8", distance="f8", start="u8", step="u8", filter_offset="i8")
VIEW = make_dtype(
    **dict.fromkeys(("x", "y", "z", "forward_x", "forward_z", "pitch_sine", "pitch_cosine"), "f8"),
    **dict.fromkeys(("pixel_width", "pixel_height", "center_row", "first_column"), "f8"),
    # A slice has its own row coordinates: slope s maps to row `horizon - s * focal_length`.
    **dict.fromkeys(("horizon", "focal_length", "row_height"), "f8"),
    **dict.fromkeys(("open_top", "open_bottom", "span_count", "span_limit"), "i8"),
    **dict.fromkeys(("depth_start", "depth_stop"), "i8"),  # the columns whose depth items need
    spans=(SPAN, 32 * SPANS_PER_SLICE),
    slices=(SLICE, MAX_SLICES),
)
RenderTarget = tuple[np.ndarray, np.ndarray, np.ndarray]  # frame, depth buffer, one SCANLINE per row


@compile_inner
def set_camera(game: Record, view: Record, height: int, width: int, aspect_ratio: float) -> None:
    """Pixel sizes are measured at depth 1. Pixels are square only if width / height is `aspect_ratio`."""
    view.x, view.y, view.z = game.player.x, game.player.y + EYE_HEIGHT, game.player.z
    view.forward_x, view.forward_z = -sin(radians(game.yaw)), cos(radians(game.yaw))
    view.pitch_sine, view.pitch_cosine = sin(radians(game.pitch)), cos(radians(game.pitch))
    view.pixel_width, view.pixel_height = 2 * TAN_HALF_FOV * aspect_ratio / width, 2 * TAN_HALF_FOV / height
    view.center_row, view.first_column = height / 2, 0.5 - width / 2


@compile_inner
def get_row_ray(view: Record, row: int) -> tuple[float, float]:
    """The forward and upward components of the rays of pixel row `row`, per unit of depth."""
    offset_y = (view.center_row - row - 0.5) * view.pixel_height
    return view.pitch_cosine + offset_y * view.pitch_sine, offset_y * view.pitch_cosine - view.pitch_sine
