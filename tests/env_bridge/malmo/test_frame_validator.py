"""Frozen-frame detection, with frames and observations that arrive in any order."""

import numpy as np
import pytest

from env_bridge.malmo import messages
from env_bridge.malmo.client.state import TimestampedVideoFrame
from env_bridge.malmo.frame_validator import FrameValidator


def make_frame(header_pose, rendered_pose):
    rng = np.random.default_rng(list(np.array(rendered_pose).tobytes()))
    image = rng.integers(1, 256, (2, 4, 3), np.uint8)
    return TimestampedVideoFrame(bytearray(messages.encode_frame(header_pose, image)), 4, 2, 3)


def detect_faults(header_poses, rendered_poses, observed_poses):
    validator, faults = FrameValidator(), []
    for header, rendered, observed in zip(header_poses, rendered_poses, observed_poses, strict=True):
        validator.record_frame(frame := make_frame(header, rendered))
        faults.append(validator.detect_fault(frame, observed))
    return faults


@pytest.mark.parametrize("seed", range(20))
def test_late_poses_never_mark_a_frame_as_frozen(seed):
    rng = np.random.default_rng(seed)
    velocities = rng.integers(-1, 2, (40, 5)) * [0.2, 0, 0.2, 9, 0] * rng.integers(2, size=(40, 1))
    poses = list(map(tuple, np.repeat(velocities, rng.integers(1, 15, 40), axis=0).cumsum(axis=0)))
    delays = rng.integers(0, 1 + seed, len(poses))
    indices = np.maximum.accumulate(np.maximum(np.arange(len(poses)) - delays, 0))
    assert not any(detect_faults(poses, poses, [poses[index] for index in indices]))


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("is_header_frozen", [False, True])
def test_frozen_pixels_are_detected(is_header_frozen, delay):
    poses = [(0, 4, 0, 9.0 * tick, 0) for tick in range(120)]
    rendered = poses[:50] + [poses[49]] * 70
    observed = [poses[max(tick - delay, 0)] for tick in range(120)]
    faults = detect_faults(rendered if is_header_frozen else poses, rendered, observed)
    first_index = 50 + delay * is_header_frozen
    assert faults == [None] * first_index + ["frozen"] * (120 - first_index)
