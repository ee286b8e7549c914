"""Random shifts of training frames."""

import numpy as np

from env_bridge.utils.jit import compile_entry_point


@compile_entry_point
def apply_random_shift(frames: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Translate each sequence (batch, time, channel, y, x) by its row of `shifts`, padding with the edges."""
    batch_size, step_count, channel_count, height, width = frames.shape
    # Channels last, which is the networks' memory format.
    shifted = np.empty((batch_size, step_count, height, width, channel_count), np.uint8)
    for sequence in range(batch_size):
        y_shift, x_shift = shifts[sequence]
        for step in range(step_count):
            for channel in range(channel_count):
                for y in range(height):
                    source = frames[sequence, step, channel, min(max(y - y_shift, 0), height - 1)]
                    for x in range(width):
                        shifted[sequence, step, y, x, channel] = source[min(max(x - x_shift, 0), width - 1)]
    return shifted.transpose(0, 1, 4, 2, 3)
