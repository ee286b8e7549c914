"""`cairn subgoals`."""

import shlex
from pathlib import Path

from agent_server.agents.discovery.state import Stage
from agent_server.runs.discovered_subgoals import read_discovered_subgoals, write_mission
from agent_server.server.bridges import sanitize_text
from env_bridge.utils.errors import InputError


def run(policy: Path, /, out: Path | None = None) -> None:
    """List the subgoals that uhrl or stepwise-uhrl has discovered, stage by stage, with each learned plan.

    Args:
        policy: A run directory or a policy file.
        out: Also write the last plan as a mission: this .toml file, and the XML beside it.
    """
    run_spec, discovery_state = read_discovered_subgoals(policy)
    if discovery_state is None:
        raise InputError(f"{policy} is of {run_spec.agent}; only uhrl and stepwise-uhrl find subgoals")
    for stage_number, stage in enumerate(discovery_state.stages, 1):
        print(_format_stage(stage_number, stage))
    if not discovery_state.stages:
        print("The initial exploration phase has not ended.")
    if discovery_state.gave_up:
        print("The search failed: no brute-force plan led to the stop subgoal.")
    if out:
        xml_path = write_mission(run_spec, discovery_state.stage, out)
        print(f"Wrote {out} and {xml_path}. Train on them: cairn train {shlex.quote(str(out))}")


def _format_stage(stage_number: int, stage: Stage) -> str:
    brute_force_plan = (
        f", by the brute-force plan ({', '.join(map(str, stage.detour))})" if stage.detour else ""
    )
    subgoals = enumerate(zip(stage.names, stage.positions_xz, strict=True))
    return "\n".join(
        [
            f"Stage {stage_number}, after {stage.ticks:,} ticks{brute_force_plan}",
            *(
                f"  {index:>2}  {sanitize_text(name):<20} x {x:5.1f}  z {z:5.1f}"
                for index, (name, (x, z)) in subgoals
            ),
            f"  learned plan: {' -> '.join(map(str, stage.plan)) or 'none'}",
        ]
    )
