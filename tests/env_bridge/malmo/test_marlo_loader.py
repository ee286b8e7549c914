"""Unmodified MarLO on Cairn's client, with and without another `MalmoPython` installed."""

import subprocess
import sys

import pytest

from env_bridge.malmo.marlo_loader import import_marlo
from env_bridge.malmo.standin import Faults, StandIn
from tests.env_bridge.malmo.support import make_short_mission


def make_marlo_env(standin, **parameters):
    marlo = import_marlo()
    parameters |= {
        "mission_xml": make_short_mission(tick_count=60).build_malmo_xml(),
        "client_pool": [tuple(standin.address)],
        "videoResolution": [64, 48],
        "suppress_info": False,
    }
    return marlo.init(marlo.make("MarLo-RawXMLEnv-v0", parameters)[0])


def test_marlo_runs_an_episode():
    with StandIn(0, lockstep=True) as standin:
        env = make_marlo_env(standin, observeHotBar=True)
        env.reset()
        episode_return, done, observations = 0, False, []
        while not done:
            frame, reward, done, info = env.step(3)
            episode_return += reward
            observations += [info["observation"]] if info["observation"] else []
    assert frame.shape == (48, 64, 3) and frame.any()
    assert episode_return == -1
    assert observations[-1]["Hotbar_0_item"] == "air" and observations[-1]["Yaw"] != observations[0]["Yaw"]


def test_marlo_does_not_hang_when_the_game_crashes():
    with StandIn(0, lockstep=True, faults=Faults(crash=1)) as standin:
        env = make_marlo_env(standin)
        env.reset()
        while not env.step(3)[2]:
            pass
        assert "crashed" in str(env.unwrapped.agent_host.failure)


USER_SCRIPT = """
import importlib, logging, sys
from env_bridge.malmo import client
from env_bridge.malmo.marlo_loader import import_marlo
from env_bridge.mission import load_mission
from env_bridge.task import open_task

address, module_name, first_import = sys.argv[1:]
importlib.import_module(first_import)
root_logger_state = list(logging.root.handlers), logging.root.level
task = open_task(load_mission("two-room"), "malmo", minecraft=address)
assert [task.step([action]).clock.item() for action in (-1, 1, 1, -1, 3)] == [0, 1, 2, 0, 1]
task.close()
assert import_marlo().MalmoPython is client
assert (logging.root.handlers, logging.root.level) == root_logger_state
assert (module_name in sys.modules) == (first_import != "os")
assert importlib.import_module(module_name).OWNER == "user"
"""


@pytest.mark.parametrize(
    ("module_name", "first_import"),
    [("malmo.MalmoPython", "os"), ("MalmoPython", "MalmoPython"), ("malmo.MalmoPython", "marlo")],
)
def test_marlo_uses_cairns_client_and_the_users_module_stays_importable(module_name, first_import, tmp_path):
    module_path = tmp_path / f"{module_name.replace('.', '/')}.py"
    module_path.parent.mkdir(exist_ok=True)
    module_path.write_text('OWNER = "user"')  # MarLO would fail on any call to it
    with StandIn(0, lockstep=True) as standin:
        command = [sys.executable, "-c", USER_SCRIPT, str(standin.address), module_name, first_import]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert first_import == "marlo" or not result.stderr  # the user's own import of gym prints a notice
