"""Detects black and frozen video frames."""

from collections import deque
from itertools import pairwise

import numpy as np

from env_bridge.malmo.client.state import TimestampedVideoFrame
from env_bridge.malmo.geometry import Pose, compute_angle_difference

# A smaller change of pose can leave the pixels unchanged.
POSITION_TOLERANCE_BLOCKS = 0.02
ANGLE_TOLERANCE_DEGREES = 0.5
FROZEN_POSE_COUNT = 10  # after this many distinct poses, unchanged pixels are frozen at any pose
MAX_FRAME_POSES = 256
_PIXEL_SAMPLE_STRIDE = 4099


class FrameValidator:
    """Validates the frames of one episode. Unchanged pixels are valid while the player is stationary.

    Frames and observations use separate sockets, so an observation can be older than the newest frame. Each
    frame has a pose in its header. An observed pose on the path of those poses is delayed, and is no evidence
    about the frame. One that is not on the path is newer than the frame.
    """

    def __init__(self) -> None:
        self._pixels = bytearray()
        self._rendered_pose: Pose = ()  # of the first frame with these pixels
        self._frozen_poses: set[Pose] = set()  # the other poses at which they were received
        self._frame_poses: deque[Pose] = deque(maxlen=MAX_FRAME_POSES)  # since the last matched observation
        self._unmatched_pose: Pose | None = None

    def record_frame(self, frame: TimestampedVideoFrame) -> None:
        """Call for every frame received, in order."""
        if not self._frame_poses or self._frame_poses[-1] != frame.pose:
            self._frame_poses.append(frame.pose)

    def detect_fault(self, frame: TimestampedVideoFrame, observed_pose: Pose) -> str | None:
        """Returns "black", "frozen" or None for the newest frame, given the newest observation's pose."""
        if self._unmatched_pose:
            self._match_pose(self._unmatched_pose)
        self._unmatched_pose = None if self._match_pose(observed_pose) else observed_pose
        pose = self._unmatched_pose or frame.pose
        pixels = frame.pixels
        if not (any(pixels[::_PIXEL_SAMPLE_STRIDE]) or np.frombuffer(pixels, np.uint8).any()):
            return "black"
        if pixels != self._pixels:
            self._pixels, self._rendered_pose, self._frozen_poses = pixels, frame.pose, set()
        elif len(self._frozen_poses) >= FROZEN_POSE_COUNT:
            return "frozen"  # even if the player has returned to the rendered pose
        elif not _is_between(pose, self._rendered_pose, self._rendered_pose) and not _has_uniform_rows(frame):
            self._frozen_poses.add(pose)
            return "frozen"
        return None

    def _match_pose(self, pose: Pose) -> bool:
        """Whether `pose` is on the path of the frame poses. If so, the path before it is dropped."""
        poses = list(self._frame_poses)
        for index, (start, end) in enumerate(pairwise([*poses, *poses[-1:]])):
            if _is_between(pose, start, end):
                is_last = index == len(poses) - 1
                self._frame_poses = deque([end] if is_last else [pose, *poses[index + 1 :]], MAX_FRAME_POSES)
                return True
        return False


def _is_between(pose: Pose, start: Pose, end: Pose) -> bool:
    """Whether each coordinate of `pose` is between those of `start` and `end`, within the tolerances."""
    for axis, (value, first, last) in enumerate(zip(pose, start, end, strict=True)):
        if axis < 3:
            offset, span, tolerance = value - first, last - first, POSITION_TOLERANCE_BLOCKS
        else:
            offset, span = compute_angle_difference(first, value), compute_angle_difference(first, last)
            tolerance = ANGLE_TOLERANCE_DEGREES
        if not min(span, 0) - tolerance <= offset <= max(span, 0) + tolerance:
            return False
    return True


def _has_uniform_rows(frame: TimestampedVideoFrame) -> bool:
    """True for an image of the sky alone, which is the same at every position and yaw."""
    image = np.frombuffer(frame.pixels, np.uint8).reshape(frame.height, frame.width, -1)
    return bool((image == image[:, :1]).all())
