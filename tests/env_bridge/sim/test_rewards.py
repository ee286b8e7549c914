import pytest

from env_bridge.backend import Ending
from tests.env_bridge.sim.arena import (
    DISCRETE,
    count_ticks_until,
    draw_block,
    draw_cuboid,
    draw_item,
    make_tag,
    run_script,
    start_game,
)

GOLD_PATH = draw_cuboid("gold_block", (0, 3, 1), (0, 3, 3))
ROUND_TRIP = [step for command in ["move 1"] * 3 + ["move -1"] * 3 for step in (command, 1)]


def make_end_rewards(**rewards):
    return make_tag(
        "RewardForMissionEnd",
        *(make_tag("Reward", description=code, reward=reward) for code, reward in rewards.items()),
    )


@pytest.mark.parametrize(
    ("behavior", "rewards"),
    [
        ("onceOnly", [2, 0, 0, 0, 0, 0]),
        ("oncePerBlock", [2, 2, 2, 0, 0, 0]),
        ("constant", [2, 2, 2, 2, 2, 0]),
        ("oncePerTimeSpan", [2, 0, 0, 2, 0, 0]),
    ],
)
def test_touch_reward_follows_its_behavior_in_every_episode(behavior, rewards):
    entry = make_tag("Block", type="gold_block", reward=2, behaviour=behavior, cooldownInMs=100)
    game = start_game(GOLD_PATH, commands=DISCRETE, handlers=make_tag("RewardForTouchingBlockType", entry))
    for _ in range(2):
        assert run_script(game, *ROUND_TRIP) == rewards
        game.reset()


def test_handlers_distinguish_colors_and_variants():
    game = start_game(
        draw_block("wool", 0, 3, 1),
        draw_block("wool", 0, 3, 2, colour="RED"),
        draw_item("log", 0, 4, 2, variant="birch"),
        draw_item("log", 0, 4, 4),
        commands=DISCRETE,
        handlers=make_tag(
            "RewardForTouchingBlockType", make_tag("Block", type="wool", colour="RED BLUE", reward=1)
        )
        + make_tag("RewardForCollectingItem", make_tag("Item", type="log", variant="oak", reward=10)),
    )
    assert run_script(game, *ROUND_TRIP) == [0, 1, 10, 0, 0, 0]


def test_every_pickup_is_rewarded():
    reward = make_tag("RewardForCollectingItem", make_tag("Item", type="apple bread", reward=3))
    game = start_game(
        draw_item("apple", 0, 4, 2),
        draw_item("apple", 0, 4, 3),
        draw_item("bread", 0, 4, 3),
        commands=DISCRETE,
        handlers=reward,
    )
    assert run_script(game, *ROUND_TRIP) == [3, 6, 0, 0, 0, 0]


@pytest.mark.parametrize(("oneshot", "second_reward"), [("true", 0), ("false", 5)])
def test_reaching_a_position_is_rewarded(oneshot, second_reward):
    marker = make_tag("Marker", x=0.5, y=4, z=2.5, tolerance=0.5, reward=5, oneshot=oneshot)
    game = start_game(commands=DISCRETE, handlers=make_tag("RewardForReachingPosition", marker))
    assert run_script(game, *ROUND_TRIP) == [0, 5, 0, second_reward, 0, 0]


def test_each_accepted_command_gives_the_command_reward():
    game = start_game(handlers='<RewardForSendingCommand reward="-2"/>')
    assert run_script(game, "move 0", "turn 0", 2, "look 1", 1) == [-4, 0, 0]


@pytest.mark.parametrize(
    ("density", "rewards"),
    [("PER_TICK", [-1, -1, -1]), ("PER_TICK_ACCUMULATED", [9, 8, 7]), ("MISSION_END", [0, 0, 7])],
)
def test_time_reward_densities(density, rewards):
    reward = make_tag("RewardForTimeTaken", initialReward=10, delta=-1, density=density)
    assert (
        run_script(start_game(handlers=reward, server='<ServerQuitFromTimeUp timeLimitMs="150"/>'), 3)
        == rewards
    )


def test_only_the_first_dimension_counts():
    assert run_script(start_game(handlers='<RewardForSendingCommand dimension="1"/>'), "move 1", 1) == [0]


@pytest.mark.parametrize(
    ("condition", "clock", "ending"),
    [
        (
            make_tag("AgentQuitFromTouchingBlockType", make_tag("Block", type="stone", description="end")),
            5,
            Ending.QUIT,
        ),
        (
            make_tag("AgentQuitFromCollectingItem", make_tag("Item", type="apple", description="end")),
            2,
            Ending.QUIT,
        ),
        (
            make_tag(
                "AgentQuitFromReachingPosition", make_tag("Marker", x=0.5, y=4, z=3.5, description="end")
            ),
            3,
            Ending.QUIT,
        ),
        (make_tag("AgentQuitFromReachingCommandQuota", total=4, description="end"), 4, Ending.QUIT),
        (
            make_tag(
                "AgentQuitFromReachingCommandQuota",
                make_tag("Quota", commands="turn move", quota=2, description="end"),
            ),
            2,
            Ending.QUIT,
        ),
        (make_tag("AgentQuitFromTimeUp", timeLimitMs=300, description="END"), 6, Ending.TIME),
    ],
)
def test_quit_conditions_end_the_episode_and_give_the_end_reward(condition, clock, ending):
    handlers = condition + make_end_rewards(end=8, other=100)
    game = start_game(
        draw_block("stone", 0, 4, 5), draw_item("apple", 0, 4, 3), commands=DISCRETE, handlers=handlers
    )
    rewards = [run_script(game, "move 1", 1)[0] for _ in range(9) if not game.ending]
    assert (game.clock, game.ending, game.quit_code.lower()) == (clock, ending, "end")
    assert rewards == [0] * (clock - 1) + [8]


def test_agent_quit_takes_precedence_over_the_server_time_limit():
    goal = make_tag(
        "AgentQuitFromTouchingBlockType", make_tag("Block", type="gold_block", description="goal")
    )
    clock = '<ServerQuitFromTimeUp timeLimitMs="50" description="late"/>'
    game = start_game(
        GOLD_PATH, commands=DISCRETE, handlers=goal + make_end_rewards(goal=1, late=-1), server=clock
    )
    assert run_script(game, "move 1", 1) == [1] and (game.ending, game.quit_code) == (Ending.QUIT, "goal")


def test_the_quit_command_ends_the_episode():
    game = start_game(handlers='<MissionQuitCommands quitDescription="gave_up"/>')
    run_script(game, 3, "quit")
    assert count_ticks_until(game, lambda: game.ending) == 1 and game.quit_code == "gave_up"


def test_observations_use_malmo_keys():
    grid = make_tag("Grid", make_tag("min", x=0, y=-1, z=0), make_tag("max", x=1, y=0, z=1), name="near")
    distance = make_tag("ObservationFromDistance", make_tag("Marker", name="Home", x=3.5, y=4, z=4.5))
    handlers = (
        f"<ObservationFromRay/><ObservationFromHotBar/>{make_tag('ObservationFromGrid', grid)}{distance}"
    )
    game = start_game(
        draw_block("log", 0, 5, 3), draw_block("dirt", 1, 4, 0), holding=["wool"], handlers=handlers
    )
    observation = game.get_observation()
    assert (
        observation["near"] == ["bedrock"] * 4 + ["air", "dirt", "air", "air"]
        and observation["distanceFromHome"] == 5
    )
    assert (observation["Hotbar_0_item"], observation["Hotbar_0_colour"], observation["Hotbar_1_item"]) == (
        "wool",
        "WHITE",
        "air",
    )
    assert observation["LineOfSight"] == {
        "hitType": "block", "type": "log", "variant": "oak", "inRange": True,
        "distance": 2.5, "x": 0.5, "y": pytest.approx(5.62), "z": 3,
    }  # fmt: skip


def test_an_empty_description_matches_no_end_reward():
    handlers = '<RewardForMissionEnd><Reward description="" reward="5"/></RewardForMissionEnd>'
    game = start_game(handlers=handlers + '<AgentQuitFromTimeUp timeLimitMs="50"/>')
    assert (game.step_tick(), game.ending) == (0, Ending.TIME)
