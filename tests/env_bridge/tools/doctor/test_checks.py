from dataclasses import replace

import cv2
import pytest

from agent_server.cli import main
from env_bridge.malmo.standin import Faults, StandIn
from env_bridge.tools.doctor.checks import run_checks
from env_bridge.utils.errors import InputError
from tests.env_bridge.malmo.support import ADD_ZOMBIE, LONG_TIMEOUTS, make_short_mission, reserve_closed_port


def collect_results(*arguments, **timeouts):
    return {result.label: result for result in run_checks(*arguments, replace(LONG_TIMEOUTS, **timeouts))}


def save_mission(mission, directory):
    (directory / "mission.xml").write_text(mission.xml_text)
    (directory / "mission.toml").write_text(mission.toml_text)
    return str(directory / "mission.xml")


def test_a_client_completes_the_route_twice_and_the_output_is_saved(tmp_path):
    with StandIn(0, lockstep=True) as standin:
        results = collect_results(
            (str(standin.address),), save_mission(make_short_mission(2000, 1000), tmp_path), tmp_path / "out"
        )
    assert [result for result in results.values() if result.verdict == "FAIL"] == []
    assert results["run 1"].message == results["run 2"].message == "axe, log, goal; success"
    assert results["turning"].message.startswith("9 degrees") and results["walking"].message.startswith(
        "0.21"
    )
    assert 1 <= float(results["lag"].message.split()[2]) <= 2
    (directory,) = (tmp_path / "out").iterdir()
    assert cv2.imread(str(directory / "run2-01.png")).shape == (96, 128, 3)
    assert "MissionEnded" in (directory / "traffic.log").read_text()


def test_a_mission_that_the_simulator_does_not_support_is_still_sent(tmp_path):
    with StandIn(0) as standin:
        results = collect_results(
            (str(standin.address),),
            save_mission(make_short_mission(edits=[ADD_ZOMBIE]), tmp_path),
            tmp_path / "out",
        )
    assert (results["route"].verdict, results["mission"].verdict) == ("note", "FAIL")
    assert "DrawEntity" in results["route"].message


def test_a_client_that_stops_between_checks_fails_both_runs(tmp_path):
    mission = save_mission(make_short_mission(2000, 1000), tmp_path)
    with StandIn(0, lockstep=True) as standin:
        results = {}
        for result in run_checks((str(standin.address),), mission, tmp_path / "out", LONG_TIMEOUTS):
            results[result.label] = result
            if result.label == "turning":
                standin.close()
    assert [results[run].verdict for run in ("run 1", "run 2")] == ["FAIL"] * 2
    assert "cannot reach" in results["run 2"].message and "walking" not in results


@pytest.mark.parametrize(
    ("options", "timeouts", "label", "expected_text"),
    [
        ({"version": "0.30.0"}, {}, "version", "Start a client"),
        ({"faults": Faults(no_dial_back=1)}, {"dial_back": 0.3}, "dial-back", "open them"),
        ({"faults": Faults(black_frames=1)}, {"tick": 1}, "frames", "black"),
    ],
)
def test_a_failure_names_its_remedy(options, timeouts, label, expected_text):
    with StandIn(0, **options) as standin:
        result = collect_results((str(standin.address),), None, None, **timeouts)[label]
    assert result.verdict == "FAIL" and expected_text in result.message


def test_an_unreachable_client_and_a_wrong_schema_path_fail_the_command(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("MALMO_XSD_PATH", str(tmp_path))
    with reserve_closed_port() as address, pytest.raises(SystemExit, match="1"):
        main(["doctor", "--minecraft", address])
    failures = [line for line in capsys.readouterr().out.splitlines() if line.startswith("FAIL")]
    assert "lacks Mission.xsd" in failures[0] and f"cannot reach Minecraft at {address}" in failures[1]


def test_existing_output_is_not_overwritten(tmp_path):
    (tmp_path / "traffic.log").touch()
    with reserve_closed_port() as address, pytest.raises(InputError, match="new directory"):
        collect_results((address,), None, tmp_path)
