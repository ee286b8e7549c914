"""Encodes images as data URLs, which a page can show without another request."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from agent_server.runs.headers import RunSpec
from env_bridge.ticks import ObservationSpec


def _format_data_url(image_format: str, data: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"


def _encode_png(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return _format_data_url("png", buffer.getvalue())


def encode_images(reply: Any, observation: ObservationSpec, name: str = "") -> Any:
    """A server's reply, with a data URL for the bytes of each `frame` and `picture`."""
    match reply:
        case dict():
            return {key: encode_images(value, observation, key) for key, value in reply.items()}
        case list():
            return [encode_images(value, observation) for value in reply]
        case bytes() if name == "frame":
            return _encode_png(np.frombuffer(reply, observation.dtype).reshape(observation.shape))
        case bytes():
            return _format_data_url("jpeg", reply)
    return reply


def render_map_image(run_spec: RunSpec) -> dict[str, Any] | None:
    """The top-down map, as the attributes of an SVG image, if the simulator can build it."""
    from agent_server.report.map_axes import render_mission_map  # slow to import

    if (mission_map := render_mission_map(run_spec)) is None:
        return None
    image, west, east, north, south = mission_map
    return {"href": _encode_png(image), "x": west, "y": north, "width": east - west, "height": south - north}
