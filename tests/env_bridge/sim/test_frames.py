import numpy as np
import pytest

from env_bridge.backend import RESET
from env_bridge.mission import load_mission
from env_bridge.preprocess import preprocess_images
from env_bridge.sim import Game, SimBackend
from tests.env_bridge.sim.arena import draw_block, draw_cuboid, draw_item, make_arena, start_game

SIZE = (160, 120)


def compute_mean_difference(first, second):
    return np.abs(first.astype(float) - second).mean()


def find_changed_pixels(game, empty):
    """The rows and columns of the pixels that differ."""
    return np.nonzero((game.render_rgb(*SIZE) != empty.render_rgb(*SIZE)).any(axis=2))


@pytest.mark.parametrize("pitch", [0, 20, -20])
@pytest.mark.parametrize("yaw", [0, 90])
def test_block_position_matches_a_70_degree_projection(yaw, pitch):
    """The block is 2 to the right of the view direction and 6 ahead, at eye height."""
    start = (0.5, 3.88, 0.5, yaw, pitch)
    position = (-2, 5, 6) if yaw == 0 else (-6, 5, -2)
    rows, columns = find_changed_pixels(
        *(
            start_game(drawn, start=start, layers="3;7;1;")
            for drawn in (draw_block("gold_block", *position), "")
        )
    )
    focal_length, tilt = 60 / np.tan(np.radians(35)), np.radians(pitch)
    assert rows.mean() + 0.5 == pytest.approx(60 - focal_length * np.tan(tilt), abs=1)
    assert columns.mean() + 0.5 == pytest.approx(80 + focal_length * 2 / (6 * np.cos(tilt)), abs=1.5)


@pytest.mark.parametrize("yaw", [0, 50, 135, 200])
def test_tilted_renderer_matches_the_level_renderer_near_pitch_0(yaw):
    game, frames = Game(load_mission("two-room")), []
    for pitch in (0, 1e-4):
        game.reset((3.2, 4, 2.6, yaw, pitch))
        frames.append(preprocess_images(game.render_rgb(320, 240)[None]))
    assert compute_mean_difference(*frames) < 3


@pytest.mark.parametrize("pitch", [-90, -60, 45, 90])
def test_no_sky_shows_in_a_closed_room(pitch):
    game = Game(load_mission("two-room"))
    game.reset((3.2, 4, 2.6, 33, pitch))
    red, _, blue = np.moveaxis(game.render_rgb(640, 480).astype(int), 2, 0)
    assert (blue - red).max() < 20


def test_grayscale_frame_matches_the_preprocessed_video():
    backend, rng = SimBackend(load_mission("two-room-random"), size=8), np.random.default_rng(0)
    backend.step(np.full(8, RESET))
    for _ in range(30):
        frames = backend.step(rng.integers(5, size=8)).frames
    videos = preprocess_images(np.array([backend.picture(index, 320, 240) for index in range(8)]))
    assert compute_mean_difference(frames, videos) < 5 and abs(frames.mean() - videos.mean()) < 1


@pytest.mark.parametrize("pitch", [0, 15])
@pytest.mark.parametrize(
    ("wall", "is_visible"), [("stone", False), ("glass", True), ("iron_bars", True), ("air", True)]
)
def test_only_an_opaque_wall_hides_blocks_and_items(wall, is_visible, pitch):
    wall_xml, start = draw_cuboid(wall, (-4, 4, 2), (4, 8, 2)), (0.5, 4, 0.5, 0, pitch)
    for target in (draw_block("gold_block", 0, 4, 5), draw_item("apple", 0, 4, 5)):
        rows, _ = find_changed_pixels(
            start_game(wall_xml, target, start=start), start_game(wall_xml, start=start)
        )
        assert (len(rows) > 0) == is_visible


def test_texture_seed_changes_only_the_frames():
    mission = load_mission("two-room")
    default, first, repeated, second = (
        SimBackend(mission, look=texture_seed).step([RESET]) for texture_seed in (0, 1, 1, 2)
    )
    assert compute_mean_difference(first.frames, repeated.frames) == 0
    assert (
        min(
            compute_mean_difference(default.frames, first.frames),
            compute_mean_difference(first.frames, second.frames),
        )
        > 8
    )
    assert np.array_equal(default.pose, first.pose)


def test_empty_world_renders_only_sky():
    frame = SimBackend(make_arena(layers="3;0;1;")).step([RESET]).frames[0]
    assert frame.min() > 150 and (frame == frame[:, :1]).all()
