"""A video of one episode: the game's image, the agent's frame, and the subgoals achieved so far."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from agent_server.core.episode_result import EpisodeResult
from agent_server.core.policy import Policy
from agent_server.core.seeds import derive_evaluation_seed
from agent_server.evaluation.episodes import EpisodeQuota, play_episodes
from agent_server.runs.files import write_atomically
from env_bridge.task import Task
from env_bridge.ticks import StepBatch, TaskSpec
from env_bridge.utils.errors import InputError

IMAGE_SIZES = {".mp4": (640, 480), ".gif": (400, 300)}
BUFFER_FORMATS = {".mp4": ".jpg", ".gif": ".png"}  # JPEG is faster, but its noise would enlarge a GIF
GIF_STRIDE, GIF_FRAME_COUNT, GIF_COLOR_COUNT = 2, 1000, 96
LAST_IMAGE_SECONDS = 1
MAX_SIMULATED_ATTEMPTS, MAX_REALTIME_ATTEMPTS = 200, 5
MARGIN, CAPTION_HEIGHT = 6, 26
WHITE, GRAY, GREEN = (240, 240, 240), (140, 140, 140), (110, 230, 110)


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in IMAGE_SIZES or path.is_dir():
        raise InputError(f"a video is a file whose name ends in {' or '.join(IMAGE_SIZES)}, not {path}")


def record_video(task: Task, policy: Policy, path: Path, seed: int, expects_success: bool) -> bool:
    """Record a successful episode if one is found, else any. Returns whether it succeeded."""
    suffix, is_realtime = path.suffix.lower(), task.backend.realtime
    attempt_count = (
        (MAX_REALTIME_ATTEMPTS if is_realtime else MAX_SIMULATED_ATTEMPTS) if expects_success else 1
    )

    def play_episode(attempt: int, on_tick: Callable[[StepBatch], None] | None = None) -> EpisodeResult:
        task.backend.seed(derive_evaluation_seed(seed, attempt))
        (result,) = play_episodes(task, policy, EpisodeQuota(1), on_tick, per_tick=on_tick is not None)
        return result

    # The video is encoded after the episode, so that encoding delays no real-time action.
    encoded_images: list[bytes] = []

    def capture_image(batch: StepBatch) -> None:
        if batch.is_first[0]:
            encoded_images.clear()
        image = _annotate_image(task.backend.picture(0, *IMAGE_SIZES[suffix]), batch, task.spec)
        encoded_images.append(cv2.imencode(BUFFER_FORMATS[suffix], image)[1].tobytes())

    path.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(1, attempt_count + 1):
        # A simulated episode is reproducible, so only a successful one is rendered.
        if attempt < attempt_count and not is_realtime and not play_episode(attempt).won:
            continue
        if (result := play_episode(attempt, capture_image)).won:
            break
    frame_rate = Fraction(1000 / task.mission.ms_per_tick).limit_denominator(100)
    encoded_images.extend([encoded_images[-1]] * int(LAST_IMAGE_SECONDS * frame_rate))
    with write_atomically(path) as temporary_path:
        (_write_gif if suffix == ".gif" else _write_mp4)(temporary_path, encoded_images, frame_rate)
    return result.won


def _annotate_image(image: np.ndarray, batch: StepBatch, spec: TaskSpec) -> np.ndarray:
    image = np.concatenate([image, np.full((CAPTION_HEIGHT, image.shape[1], 3), 24, np.uint8)])
    height, width = spec.observation.shape
    image[MARGIN - 1 : MARGIN + height + 1, -MARGIN - width - 1 : 1 - MARGIN] = WHITE
    image[MARGIN : MARGIN + height, -MARGIN - width : -MARGIN] = batch.frames[0, :, :, None]
    captions = [
        (name, GREEN if is_achieved else GRAY)
        for name, is_achieved in zip(spec.subgoals, batch.met[0], strict=True)
    ]
    font, scale, left = cv2.FONT_HERSHEY_SIMPLEX, 0.5, MARGIN
    for text, color in [*captions, (f"tick {batch.clock[0]}", WHITE)]:
        cv2.putText(image, text, (left, image.shape[0] - 8), font, scale, color, 1, cv2.LINE_AA)
        left += cv2.getTextSize(text, font, scale, 1)[0][0] + 3 * MARGIN
    return image


def _decode_image(data: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))


def _write_mp4(path: Path, encoded_images: list[bytes], frame_rate: Fraction) -> None:
    import av

    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", frame_rate, options={"preset": "veryfast", "crf": "21"})
        codec = stream.codec_context
        codec.height, codec.width = _decode_image(encoded_images[0]).shape[:2]
        codec.pix_fmt = "yuv420p"
        for data in encoded_images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(_decode_image(data), format="rgb24")))
        container.mux(stream.encode())


def _write_gif(path: Path, encoded_images: list[bytes], frame_rate: Fraction) -> None:
    from PIL import Image

    stride = max(GIF_STRIDE, len(encoded_images) // GIF_FRAME_COUNT)
    first, *rest = (
        Image.fromarray(_decode_image(data)).quantize(GIF_COLOR_COUNT, Image.Quantize.FASTOCTREE)
        for data in encoded_images[::stride]
    )
    first.save(
        path, "GIF", save_all=True, append_images=rest, duration=round(1000 * stride / frame_rate), loop=0
    )
