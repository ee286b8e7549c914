"""Converts a backend's images to the frames of an `ObservationSpec`, and draws the inventory into them."""

from functools import partial

import numpy as np

from env_bridge.ticks import DEFAULT_OBSERVATION
from env_bridge.utils.jit import compile_entry_point

MAX_LARGE_PATCHES = 7


def preprocess_images(images: np.ndarray, shape: tuple[int, ...] = DEFAULT_OBSERVATION.shape) -> np.ndarray:
    """A new array of grayscale frames, from a batch of RGB or grayscale images of any size."""
    if images.shape[1:] == shape:
        return images.copy()
    import cv2  # slow to import, and the simulator does not need it

    frames = np.empty((len(images), *shape), np.uint8)
    for frame, image in zip(frames, images, strict=True):
        grayscale = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
        frame[:] = cv2.resize(grayscale, shape[::-1], interpolation=cv2.INTER_AREA)
    return frames


@partial(compile_entry_point, sources=(), allocates=False)
def draw_inventory(frames: np.ndarray, inventory: np.ndarray) -> None:
    """Fill each frame's bottom left corner with a patch per item: black at count 0, and white at 1.

    Each further item blackens two columns of the patch's top. Every edge is on an even pixel, so that
    patches stay distinct at half resolution.
    """
    env_count, frame_height, frame_width = frames.shape
    item_count = inventory.shape[1]
    width, height = (12, 6) if item_count <= MAX_LARGE_PATCHES else (4, 4)
    column_count = max(1, min(item_count, frame_width // width))
    strip_top = max(0, frame_height + -item_count // column_count * height)
    for env_index in range(env_count):
        frames[env_index, strip_top:, : column_count * width] = 0
        for item in range(item_count):
            count = inventory[env_index, item]
            if count > 0:
                top, left = strip_top + item // column_count * height, item % column_count * width
                frames[env_index, top : top + height, left : left + width - 2] = 255
                frames[env_index, top : top + height - 2, left : left + min(2 * (count - 1), width)] = 0
