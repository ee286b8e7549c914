"""Reads a run's discovered subgoals from its policy, and writes them as a mission."""

import tomllib
from pathlib import Path

import tomli_w
from pydantic import ValidationError

from agent_server.agents.discovery.anomalies import ANOMALY_RADIUS
from agent_server.agents.discovery.state import Anomaly, DiscoveryState, Stage
from agent_server.runs.files import write_text
from agent_server.runs.headers import (
    PolicyHeader,
    RunSpec,
    get_version_path,
    read_versions,
    resolve_policy_path,
)
from env_bridge.mission import parse_mission
from env_bridge.ticks import MAP_VIEW
from env_bridge.utils.errors import InputError


def read_discovered_subgoals(policy: Path) -> tuple[RunSpec, DiscoveryState | None]:
    """For a run directory, reads the learner's newest version: the best may predate the last discovery."""
    numbers = [number for number, version in read_versions(policy).items() if version.origin == "learner"]
    header = PolicyHeader.read_header(
        get_version_path(policy, max(numbers)) if numbers else resolve_policy_path(policy)
    )
    if "course" not in header.player:
        return header.subject, None
    try:
        return header.subject, DiscoveryState.model_validate(header.player["course"])
    except ValidationError:
        raise InputError(f"{policy} has a damaged record of its subgoals") from None


def write_mission(run_spec: RunSpec, stage: Stage, path: Path) -> Path:
    """Write the learned plan as a mission's TOML, with the world's XML beside it. Returns the XML's path."""
    mission, xml_path = run_spec.mission, path.with_suffix(".xml")
    if run_spec.spec.view == MAP_VIEW:
        raise InputError(f"{mission.name} is a room world, whose subgoals are always the things on its map")
    if path.suffix.lower() != ".toml":
        raise InputError(f"--out takes a file whose name ends in .toml, not {path}")
    if not stage.full_plan:
        raise InputError("the run has no plan yet; train it for longer")
    for existing_path in filter(Path.exists, (path, xml_path)):
        raise InputError(f"{existing_path} exists; choose another --out")
    sidecar = tomllib.loads(mission.toml or "")
    if sidecar.get("success") == "last-subgoal":  # which then defines success
        final_subgoal = sidecar["subgoals"][-1]
    else:
        final_subgoal = {"name": "success", "finish": True}
    anomalies = [stage.anomalies[subgoal - len(stage.centroids)] for subgoal in stage.full_plan]
    subgoals = [_build_subgoal(anomaly) for anomaly in anomalies if not anomaly.success]
    for index, subgoal in enumerate(subgoals):
        if subgoal["name"] in [other["name"] for other in (*subgoals[:index], final_subgoal)]:
            subgoal["name"] += f" ({index + 1})"
    settings = {key: value for key, value in sidecar.items() if key not in ("world", "subgoals")}
    parts = [
        "# Subgoals that an agent found, in the order of its learned plan. Rename, reorder or remove them.\n",
        tomli_w.dumps(settings | {"items": list(run_spec.spec.items)}),
        *(
            f"[[subgoals]]\n{tomli_w.dumps(entry)}"
            for entry in subgoals + [final_subgoal] * run_spec.spec.can_succeed
        ),
    ]
    toml = "\n".join(parts)
    parse_mission(mission.xml, toml, path.stem)  # nothing is written that would not load
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(xml_path, mission.xml)
    write_text(path, toml)
    return xml_path


def _build_subgoal(anomaly: Anomaly) -> dict:
    if anomaly.item is None:
        return {"name": anomaly.name, "near": [*(round(value, 2) for value in anomaly.place), ANOMALY_RADIUS]}
    return {"name": anomaly.name, "hold": anomaly.item} | (
        {"count": anomaly.count} if anomaly.count > 1 else {}
    )
