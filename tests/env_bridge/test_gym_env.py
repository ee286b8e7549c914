import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from env_bridge.malmo.standin import StandIn
from env_bridge.utils.errors import InputError
from tests.env_bridge.mission.samples import (
    APPLE,
    FORWARD,
    GOLD,
    WIN_AT_GOLD,
    make_item_rewards,
    make_room_mission,
    make_room_xml,
)

TWO_ROOM, MISSION = "env_bridge:Cairn/TwoRoom-v0", "env_bridge:Cairn/Mission-v0"


@pytest.fixture
def corridor(tmp_path):
    path = tmp_path / "a corridor.xml"
    path.write_text(make_room_xml(GOLD + APPLE, WIN_AT_GOLD + make_item_rewards(apple=1)), encoding="utf-8")
    return str(path)


def run_episode(env, action):
    env.reset(seed=0)
    episode_return = 0
    while True:
        _, reward, terminated, truncated, info = env.step(action)
        episode_return += reward
        if terminated or truncated:
            return episode_return, terminated, info


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("backend", ["sim", "grid"])
@pytest.mark.parametrize("name", ["TwoRoom", "TwoRoomRandom", "Vault"])
def test_the_environment_passes_gymnasiums_checker(name, backend):
    env = gymnasium.make(f"env_bridge:Cairn/{name}-v0", backend=backend, render_mode="rgb_array")
    check_env(env.unwrapped)
    assert env.reset()[0].shape == (84, 84, 1)
    assert env.render().shape == (240, 320, 3)


@pytest.mark.parametrize("imports", ["gymnasium", "env_bridge, gymnasium", "gymnasium, env_bridge"])
def test_the_ids_exist_whichever_is_imported_first(imports):
    code = f"import {imports}; import env_bridge; print(gymnasium.spec('Cairn/TwoRoom-v0').kwargs['mission'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "two-room"


def test_a_successful_episode_of_a_users_mission(corridor):
    episode_return, terminated, info = run_episode(gymnasium.make(MISSION, mission=corridor), FORWARD)
    assert (episode_return, terminated, info["is_success"]) == (2, True, True)
    assert (info["inventory"], info["subgoals"]) == ({"apple": 1}, ("apple", "goal"))
    assert info["position"] == pytest.approx((2.5, 4, 7.7), abs=0.01)


def test_the_xml_time_limit_terminates_and_max_ticks_truncates():
    episode_return, terminated, info = run_episode(gymnasium.make(TWO_ROOM), 0)
    assert (episode_return, terminated, info["is_success"]) == (pytest.approx(-21), True, False)
    env = gymnasium.make(MISSION, mission=make_room_mission(toml="max_ticks = 5"))
    assert run_episode(env, 0)[1] is False
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_a_seed_repeats_an_episode_and_no_seed_does_not():
    def collect_positions(seed):
        env = gymnasium.make("env_bridge:Cairn/TwoRoomRandom-v0")
        env.reset(seed=seed)
        return [env.step(action)[4]["position"] for action in np.random.default_rng(0).integers(7, size=100)]

    assert collect_positions(3) == collect_positions(3) != collect_positions(4)
    assert collect_positions(None) != collect_positions(None)


@pytest.mark.parametrize("action", [-2, -1, 7])
def test_an_action_out_of_range_is_rejected(action):
    env = gymnasium.make(TWO_ROOM)
    env.reset()
    with pytest.raises(InputError):
        env.step(action)


@pytest.mark.parametrize("actions", [[0, -2], [0, -1], [0, 7], [0], [[0, 0], [0, 0]]])
def test_make_vec_rejects_special_and_multi_tick_actions(actions):
    envs = gymnasium.make_vec(TWO_ROOM, 2)
    envs.reset()
    with pytest.raises(InputError):
        envs.step(np.array(actions))


def test_make_vec_gives_one_batch_that_gymnasiums_wrappers_read(corridor):
    batch = gymnasium.make_vec(MISSION, num_envs=3, mission=corridor, render_mode="rgb_array")
    assert batch.unwrapped.task.backend.size == 3
    envs = DictInfoToList(RecordEpisodeStatistics(batch))
    frames, _ = envs.reset(seed=0)
    assert frames in envs.observation_space
    assert len(envs.render()) == 3
    terminated = [False]
    while not terminated[0]:
        _, _, terminated, _, infos = envs.step(np.array([FORWARD, 0, 0]))
    assert (infos[0]["episode"]["r"], infos[0]["is_success"], infos[0]["subgoals"]) == (
        2,
        True,
        ("apple", "goal"),
    )
    assert "is_success" not in infos[1]
    _, rewards, terminated, _, infos = envs.step(np.array([FORWARD, 0, 0]))
    assert (rewards[0], terminated[0], infos[0]["inventory"]) == (0, False, {"apple": 0})
    assert infos[0]["subgoals"] == ()


def test_stable_baselines_trains_unchanged():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_checker import check_env

    env = gymnasium.make(MISSION, mission=make_room_mission(toml="max_ticks = 20"))
    check_env(env.unwrapped)
    model = sb3.DQN("CnnPolicy", env, buffer_size=100, learning_starts=40, batch_size=4, seed=0, device="cpu")
    before = model.policy.parameters_to_vector()
    model.learn(64)
    assert [episode["l"] for episode in model.ep_info_buffer] == [20] * 3
    assert list(model.ep_success_buffer) == [False] * 3
    assert (model.policy.parameters_to_vector() != before).any()


def test_an_episode_through_marlo(corridor):
    with (
        StandIn(0, lockstep=True) as standin,
        gymnasium.make(MISSION, mission=corridor, minecraft=str(standin.address)) as env,
    ):
        episode_return, terminated, info = run_episode(env, FORWARD)
    assert (episode_return, terminated, info["is_success"], info["subgoals"]) == (
        2,
        True,
        True,
        ("apple", "goal"),
    )


@pytest.mark.parametrize("limit", [1, 3, -1])
def test_a_batch_truncates_at_max_episode_steps_as_single_environments_do(limit):
    def collect_flags(mode):
        envs = gymnasium.make_vec("env_bridge:Cairn/TwoRoom-v0", 2, mode, max_episode_steps=limit)
        envs.reset(seed=0)
        steps = [envs.step(np.ones(2, np.uint8)) for _ in range(9)]
        return [(step[2].tolist(), step[3].tolist()) for step in steps]

    flags = collect_flags("vector_entry_point")
    assert flags == collect_flags("sync")
    assert any(truncated == [True, True] for _, truncated in flags) == (limit > 0)
