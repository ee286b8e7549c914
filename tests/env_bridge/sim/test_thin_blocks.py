"""Blocks with a cutout texture show no fragment of it on the edges of their boxes."""

import numpy as np
import pytest

from env_bridge.backend import RESET
from env_bridge.sim import SimBackend
from env_bridge.sim.catalog import make_block
from env_bridge.sim.render.atlas import GRAY
from env_bridge.sim.state import NORTH, WEST
from env_bridge.sim.textures.faces import get_block_faces
from env_bridge.sim.textures.generation import generate_texture
from tests.env_bridge.sim.arena import draw_block, draw_cuboid, make_arena, start_game

SIZE = (320, 240)
ROUNDING_TOLERANCE = 4
# x, y, z, yaw and pitch, near cell (0, 4, 1)
CLOSE_POSES = [
    (0.5, 4, 0.5, 0, 0),
    (0.5, 4, 0.7, 0, 45),
    (0.5, 4, 0.7, 10, -50),
    (1.4, 4, 1.2, 60, 0),
    (1.4, 4, 0.6, 50, 40),
]


def render_brightness(drawing, pose):
    """The gray frame and the brightness of the color video, as one flat array."""
    backend = SimBackend(make_arena(drawing, start=pose))
    frame = backend.step([RESET]).frames[0]
    return np.append(frame, backend.picture(0, *SIZE) @ GRAY)


def get_texel_brightness(name, directions):
    textures = np.array(
        [generate_texture(get_block_faces(make_block(name))[direction]) for direction in directions]
    )
    return textures[textures[..., 3] > 0][:, :3] @ GRAY


def find_changed_pixels(drawing, other_drawing, pose):
    first, second = (
        start_game(xml, start=pose).render_rgb(*SIZE).astype(int) for xml in (drawing, other_drawing)
    )
    return np.abs(first - second).max(axis=2) > ROUNDING_TOLERANCE


@pytest.mark.parametrize("background", ["coal_block", "snow"])
@pytest.mark.parametrize(
    ("name", "top_y", "directions"),
    [
        ("ladder", 7, [NORTH]),
        ("vine", 7, [NORTH]),
        ("wall_sign", 7, [NORTH]),
        ("web", 7, [NORTH, WEST]),
        ("reeds", 4, [NORTH, WEST]),
    ],
)
def test_only_the_plane_of_a_sheet_is_drawn(name, top_y, directions, background):
    """Each direction has its own shade, so a fragment on an edge is brighter or darker than the plane."""
    texels = get_texel_brightness(name, directions)
    room = draw_cuboid(background, (-3, 3, -2), (3, 8, 2)) + draw_cuboid("air", (-2, 4, -1), (2, 7, 1))
    visible_count = 0
    for pose in CLOSE_POSES:
        empty = render_brightness(room, pose)
        actual = render_brightness(room + draw_cuboid(name, (0, 4, 1), (0, top_y, 1), face="NORTH"), pose)
        assert (actual >= np.minimum(empty, texels.min()) - ROUNDING_TOLERANCE).all(), pose
        assert (actual <= np.maximum(empty, texels.max()) + ROUNDING_TOLERANCE).all(), pose
        visible_count += np.count_nonzero(np.abs(actual - empty) > 20)
    assert visible_count > 1000


def test_a_rail_has_no_side_faces():
    support = draw_block("stone", 2, 5, 0)
    poses = [(0.5, eye_y - 1.62, 0.5, -90, 0) for eye_y in (6.03, 6.6)]
    changes = [find_changed_pixels(support + draw_block("rail", 2, 6, 0), support, pose) for pose in poses]
    assert [is_changed.any() for is_changed in changes] == [False, True]


@pytest.mark.parametrize("pitch", [0, 30])
@pytest.mark.parametrize("name", ["glass_pane", "stained_glass_pane", "iron_bars", "fence"])
def test_joined_blocks_have_no_face_between_them(name, pitch):
    """The row runs along x from wall to wall. A face between its blocks would have the darker x shade."""
    room = draw_cuboid("snow", (-4, 3, -2), (4, 8, 5)) + draw_cuboid("air", (-3, 4, -1), (3, 7, 4))
    pose = (0.5, 4, 0.9, 35, pitch)
    empty = render_brightness(room, pose)
    actual = render_brightness(room + draw_cuboid(name, (-3, 4, 2), (3, 4, 2)), pose)
    assert np.count_nonzero(np.abs(actual - empty) > 10) > 100
    assert (actual >= np.minimum(empty, get_texel_brightness(name, [NORTH]).min()) - ROUNDING_TOLERANCE).all()


@pytest.mark.parametrize("name", ["fence", "fence_gate"])
def test_only_the_post_of_a_fence_has_a_top_face(name):
    """The eye is 0.1 above the top, where nothing but the posts, 0.25 wide and 1 apart, reaches."""
    is_changed = find_changed_pixels(draw_cuboid(name, (-2, 5, 2), (2, 5, 2)), "", (0.5, 4.68, 0.5, 0, 0))
    first_row = np.flatnonzero(is_changed.any(axis=1))[0]
    assert 0 < is_changed[first_row : first_row + 4].any(axis=0).mean() < 0.5


@pytest.mark.parametrize("pitch", [0, 10])
def test_the_nearer_of_two_crossed_planes_is_in_front(pitch):
    """Seen along a diagonal, the planes mirror each other, so each shade covers half of the sign."""
    drawing = draw_block("stone", 2, 4, 2) + draw_block("standing_sign", 2, 5, 2)
    image = start_game(drawing, start=(1.2, 4, 1.2, -45, pitch)).render_rgb(*SIZE).astype(int)
    is_wood = image[..., 0] - image[..., 2] > 20
    left, right = (image[:, half][is_wood[:, half]].mean() for half in (slice(None, 160), slice(160, None)))
    assert min(left, right) / max(left, right) == pytest.approx(0.6 / 0.8, abs=0.05)
