"""Each of MarLO's missions runs, or is rejected with a reason, as docs/missions.md says."""

import re

import pytest

from env_bridge.backend import RESET
from env_bridge.mission import parse_mission
from env_bridge.task import open_task
from env_bridge.ticks import Status
from env_bridge.tools.marlo_missions import list_marlo_missions, render_marlo_xml
from env_bridge.utils.errors import InputError
from tests.docs.pages import ROOT


def read_manual_table():
    """The backends and the description of each mission in the manual's table."""
    section = (ROOT / "docs/missions.md").read_text(encoding="utf-8").partition("## MarLO's missions")[2]
    rows = re.findall(r"^\| (`.*?) \| (.*?) \| (.*?) \|$", section.partition("\n## ")[0], re.MULTILINE)
    return {name: columns for names, *columns in rows for name in re.findall(r"`(\w+)`", names)}


def test_the_manual_lists_the_backends_of_each_mission():
    table = read_manual_table()
    assert {name.rstrip("12345") for name in list_marlo_missions()} == {
        name.rstrip("12345") for name in table
    }
    for name in list_marlo_missions():
        backends, reason = table.get(name) or table[name.rstrip("12345") + "1"]
        if backends == "none":
            with pytest.raises(InputError, match="has 2 agents"):
                parse_mission(render_marlo_xml(name))
            continue
        mission = parse_mission(render_marlo_xml(name))
        open_task(mission, "malmo").close()
        if backends == "all":
            task = open_task(mission)
            assert all(
                task.step([action]).status[0] != Status.ABORTED for action in range(len(mission.actions))
            )
        else:
            with pytest.raises(InputError, match=f"(?s){reason.split('`')[1]}.*--backend malmo"):
                open_task(mission)


@pytest.mark.parametrize(
    ("route", "status", "reward"),
    [
        (["movewest 1", *["movesouth 1"] * 11, "moveeast 1"], Status.SUCCESS, 100),
        (["movesouth 1"], Status.FAILURE, -100),
    ],
)
def test_cliff_walking_succeeds_on_the_path_and_fails_beside_it(route, status, reward):
    task = open_task(parse_mission(render_marlo_xml("MarLo-CliffWalking-v0")))
    step = task.step([RESET])
    for action in [*map(task.spec.actions.index, route), 0, 0]:
        if step.status[0] <= Status.RUNNING:
            step = task.step([action])
    assert (step.status[0], step.reward[0]) == (status, reward)


def test_an_unknown_name_suggests_the_closest_match():
    with pytest.raises(InputError, match="did you mean 'CliffWalking'"):
        render_marlo_xml("clifwalking")
