"""The auxiliary loss: predict position and heading from the Q-network's hidden units."""

import numpy as np
import torch
from torch import Tensor

WAVELENGTHS = np.array([6.0, 16.0, 48.0], np.float32)  # blocks


def compute_pose_losses(predictions: Tensor, poses: np.ndarray) -> Tensor:
    """Mean squared errors on sinusoidal features, which do not depend on the world's size or origin."""
    x, z, yaw = poses[..., 0:1], poses[..., 2:3], poses[..., 3:4]
    phases = 2 * np.pi * np.concatenate([x / WAVELENGTHS, z / WAVELENGTHS, yaw / 360], axis=-1)
    features = np.concatenate([np.sin(phases), np.cos(phases)], axis=-1)
    return (predictions - torch.from_numpy(features).to(predictions.device)).square().mean(-1)
