import base64
import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env_bridge.backend import RESET
from env_bridge.malmo.marlo_loader import import_marlo
from env_bridge.mission import flat_world, load_mission, parse_mission
from env_bridge.mission.names import BLOCKS, ITEMS
from env_bridge.sim import SimBackend, World, overhead_map, state
from env_bridge.sim.build.support import find_unsupported
from env_bridge.sim.catalog import make_block
from env_bridge.sim.textures.faces import get_block_faces
from env_bridge.sim.textures.generation import generate_texture
from env_bridge.task import open_task
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.env_bridge.sim.arena import (
    draw_block,
    draw_cuboid,
    draw_door,
    draw_item,
    make_arena,
    make_tag,
    run_script,
    start_game,
)

corners = st.tuples(st.integers(-3, 3), st.integers(2, 7), st.integers(-3, 3))
ALL_CELLS = list(product(range(-5, 6), range(10), range(-5, 6)))


def find_cells(name, *drawing):
    terrain = World(make_arena(*drawing)).terrain
    return {cell for cell in ALL_CELLS if terrain.get_block(*cell).name == name}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(["air", "stone", "dirt"]), corners, corners), max_size=6))
def test_cuboids_are_drawn_in_order_with_either_corner_order(cuboids):
    expected = set()
    for name, first, second in cuboids:
        cells = set(product(*(range(min(ends), max(ends) + 1) for ends in zip(first, second, strict=True))))
        expected = expected | cells if name == "stone" else expected - cells
    assert find_cells("stone", *(draw_cuboid(*arguments) for arguments in cuboids)) == expected


def test_sphere_contains_the_cells_within_its_radius():
    sphere = make_tag("DrawSphere", type="stone", x=1, y=5, z=0, radius=3)
    assert find_cells("stone", sphere) == {
        (x, y, z) for x, y, z in ALL_CELLS if (x - 1) ** 2 + (y - 5) ** 2 + z**2 <= 9
    }


def test_line_has_no_diagonal_step_and_uses_steptype_at_height_changes():
    line = draw_cuboid("stone", (0, 4, 0), (2, 5, 1), shape="DrawLine", steptype="dirt")
    assert find_cells("stone", line) == {(0, 4, 0), (2, 5, 1)}
    assert find_cells("dirt", line) == {(1, 5, 0), (1, 5, 1)}


def test_drawing_removes_earlier_items_in_its_box():
    game = start_game(
        draw_item("apple", 5, 4, 5), draw_item("apple", 5, 4, 7), draw_cuboid("air", (4, 4, 4), (6, 6, 6))
    )
    assert [z for _, _, z in game.get_item_positions()] == [7.5]


@pytest.mark.parametrize(
    ("layers", "names"),
    [
        ("", "bedrock dirt dirt grass air"),
        ("3;;1;", "bedrock dirt dirt grass air"),
        (
            "3;minecraft:bedrock,2*minecraft:stone,159:14;1;village",
            "bedrock stone stone stained_hardened_clay air",
        ),
        ("2;7,3x1,216;1", "bedrock stone stone stone bone_block"),
        ("0;80;0", "snow air air air air"),
    ],
)
def test_layers_of_a_flat_world(layers, names):
    terrain = World(make_arena(layers=layers)).terrain
    assert [terrain.get_block(99, y, -99).name for y in range(5)] == names.split()


def test_every_block_and_item_is_rendered_or_reported_as_unsupported():
    unsupported = {name for name in BLOCKS if find_unsupported(make_arena(draw_block(name, 0, 4, 3)))}
    assert unsupported == {"end_gateway", "end_portal", "hopper", "mob_spawner", "monster_egg", "portal"}
    no_use = make_tag("ContinuousMovementCommands", make_tag("ModifierList", "<command>use</command>"))
    for name in sorted(BLOCKS - unsupported - {"air", "barrier", "structure_void"}):
        assert all(generate_texture(face)[..., 3].any() for face in get_block_faces(make_block(name))), name
    passive_blocks = sorted(
        name
        for name in BLOCKS - unsupported
        if name != "tnt" and not find_unsupported(make_arena(draw_block(name, 0, 4, 3), draw_door(5, 5)))
    )
    block_game = start_game(
        *(
            draw_block(name, index % 16 * 2 - 16, 4, 3 + index // 16 * 2)
            for index, name in enumerate(passive_blocks)
        )
    )
    run_script(block_game, "move 1", "attack 1", "use 1", 50)
    assert len(np.unique(block_game.render_rgb(80, 60))) > 100
    game = start_game(
        *(draw_item(name, index % 15 - 7, 4, 3 + index // 15) for index, name in enumerate(sorted(ITEMS))),
        commands=no_use,
    )
    assert len(game.get_item_positions()) == len(ITEMS)
    assert (game.render_rgb(80, 60) != start_game().render_rgb(80, 60)).mean() > 0.05


@pytest.mark.parametrize(
    ("drawing", "overrides", "expected_message"),
    [
        (make_tag("DrawEntity", type="Pig", x=0, y=4, z=0), {}, "<DrawEntity>"),
        ("", {"server": "<MazeDecorator/>"}, "<MazeDecorator>"),
        ("", {"handlers": "<SimpleCraftCommands/>"}, "<SimpleCraftCommands>"),
        ("", {"handlers": "<RewardForStructureCopying/>"}, "<RewardForStructureCopying>"),
        ("", {"handlers": '<RewardForSendingCommand distribution="a:1"/>'}, "distribution"),
        ("", {"layers": "3;7,2;1;lava_lake"}, "lava_lake"),
        ("", {"layers": "3;7,999;1;"}, "999"),
        ("", {"mode": "Spectator"}, "Spectator"),
        ("", {"holding": ["water_bucket"]}, "water_bucket"),
        (draw_block("tnt", 0, 4, 3) + draw_block("lever", 0, 4, 2), {}, "tnt"),
        (
            draw_block("unpowered_comparator", 0, 4, 3) + draw_block("piston", 0, 4, 2),
            {},
            "unpowered_comparator",
        ),
        (draw_block("stone", 5000, 4, 0), {}, "5,001 blocks"),
        (draw_cuboid("redstone_wire", (1, 4, 1), (40, 4, 40)), {}, "1,024 redstone components"),
        (draw_cuboid("water", (1, 9, 1), (60, 9, 60)), {}, "2,048 blocks that start to flow"),
    ],
)
def test_unsupported_feature_is_named_in_the_error(drawing, overrides, expected_message):
    for backend in ("sim", "grid"):
        with pytest.raises(InputError, match=rf"arena.xml:\d+: .*{expected_message}.*\n.*--backend malmo"):
            open_task(make_arena(drawing, **overrides), backend)


def test_large_world_stores_only_distinct_columns():
    mission = make_arena(draw_cuboid("stone", (-500, 4, 2), (500, 40, 1000)))
    assert len(World(mission).columns) == 2
    assert SimBackend(mission, size=2).step(np.full(2, RESET)).frames.std() > 1


def test_flat_world_extends_beyond_the_column_table():
    game = start_game()
    run_script(game, "move 1", 4000)
    assert game.pose[1] == 4 and game.pose[2] > 800 and not game.ending


def test_map_bounds_match_its_pixels():
    image, west, east, north, south = overhead_map(load_mission("two-room"))
    scale = image.shape[1] // (east - west)
    assert image.shape == ((south - north) * scale, (east - west) * scale, 3)
    red, green, blue = image[int((12.5 - north) * scale), int((5.5 - west) * scale)].tolist()
    assert min(red, green) > 200 and blue < 130  # the gold block


def load_marlo_mission(name):
    token = import_marlo().make(f"MarLo-{name}-v0", {"comp_all_commands": None})[0]
    return parse_mission(json.loads(base64.b64decode(token))["mission_xml"], name=name)


def test_marlo_cliff_walking_succeeds_on_the_path_and_fails_in_lava():
    mission = load_marlo_mission("CliffWalking")
    task = open_task(mission)
    path = ["movewest 1", *["movesouth 1"] * 11, "moveeast 1"]
    for commands, status, reward in ((path, Status.SUCCESS, 100), (["move 1"], Status.FAILURE, -100)):
        ticks = task.step([RESET])
        actions = [*map(mission.actions.index, commands), 0, 0]
        while ticks.status[0] <= Status.RUNNING:
            ticks = task.step([actions.pop(0)])
        assert (ticks.status[0], ticks.reward[0]) == (status, reward)


@pytest.mark.parametrize("name", ["Eating", "TrickyArena"])
def test_other_flat_marlo_missions_run(name):
    task, rng = open_task(load_marlo_mission(name)), np.random.default_rng(0)
    ticks = [task.step([action]) for action in rng.integers(len(task.spec.actions), size=300)]
    assert (
        max(tick.status[0] for tick in ticks) < Status.CUT
        and len({tick.frames.tobytes() for tick in ticks}) > 100
    )


@pytest.mark.parametrize(
    ("name", "expected_message"), [("FindTheGoal", "ClassroomDecorator"), ("DefaultFlatWorld", "mobs")]
)
def test_marlo_generated_missions_are_rejected(name, expected_message):
    with pytest.raises(InputError, match=expected_message):
        open_task(load_marlo_mission(name))


def test_the_loader_and_the_kernel_have_the_same_world_height():
    # The kernel has its own constant, because its numba cache is not keyed by the loader's source.
    assert flat_world.WORLD_HEIGHT == state.WORLD_HEIGHT
