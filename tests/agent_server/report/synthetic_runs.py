"""Synthetic run directories, with metrics that a test specifies."""

from contextlib import closing

from agent_server.runs.headers import MissionText, RunSpec
from agent_server.runs.launch_config import LaunchConfig
from agent_server.runs.run_directory import RunDirectory
from agent_server.settings import resolve_settings
from env_bridge.mission import load_mission
from env_bridge.task import build_task_spec

SUBGOALS = ("axe", "log", "goal")


def make_episode_record(ticks, succeeded=False, met=(None, None, None), attempts=None, labels=0, **fields):
    """`attempts` has a (subgoal, right, won, ticks) tuple per attempt."""
    names = ("subgoal", "right", "won", "ticks")
    notes = {"attempts": [dict(zip(names, attempt, strict=True)) for attempt in attempts]} if attempts else {}
    return {
        "type": "episode",
        "ticks": ticks,
        "episode": ticks,
        "status": "success" if succeeded else "timeout",
        "scored": True,
        "success": succeeded,
        "length": 100,
        "return": 2.0 if succeeded else -1.0,
        "subgoals": dict(zip(SUBGOALS, met, strict=True)),
        "expert": {"labels": labels},
        "notes": notes,
        "path": [[3.5, 0.5], [0.5, 2.5], [6.5, 4.5]],
    } | fields


def make_run(path, records=(), state="finished", solved=False, mission="two-room", **settings):
    settings, mission = resolve_settings(settings), load_mission(mission)
    text = MissionText.from_mission(mission)
    backend = mission.default_backend
    subject = RunSpec(
        agent=settings.agent, backend=backend, spec=build_task_spec(mission, backend), mission=text
    )
    launch_config = LaunchConfig(
        subject=subject,
        settings=settings.model_dump(mode="json"),
        own_bridge=True,
        learn=True,
        minecraft=(),
        realtime=False,
        bind=None,
        keys=None,
    )
    with closing(RunDirectory.create_run(path, "")) as run_directory:
        run_directory.write_launch_config(launch_config)
        if records:
            run_directory.append_metrics(list(records))
            totals = {
                "ticks": records[-1]["ticks"],
                "resets": len(records),
                "seconds": 2.0,
                "expert_labels": 0,
            }
            run_directory.write_summary(totals | {"state": state, "solved": solved})
    return path
