"""`cairn check`."""

import textwrap
from pathlib import Path

from env_bridge.mission import Mission, load_mission
from env_bridge.mission.lint import format_ordered_subgoals, lint_mission
from env_bridge.mission.rooms import RoomWorld
from env_bridge.mission.sidecar import SuccessRule
from env_bridge.sim import get_world
from env_bridge.task import VIEWS, open_task
from env_bridge.tools.check.handlers import lint_handlers
from env_bridge.tools.check.layout import lint_layout
from env_bridge.utils.errors import InputError

SUCCESS_DESCRIPTIONS = {
    SuccessRule.REWARD: "a quit condition fires whose own reward is positive",
    SuccessRule.LAST_SUBGOAL: "achieving the last subgoal",
    SuccessRule.SURVIVAL: "surviving until the time limit of the XML",
}


def run(mission: str, /, map: Path | None = None, frame: Path | None = None) -> None:
    """Validate a mission's files, and print the parsed mission. Exits 2 if there is an error.

    Args:
        mission: A built-in name, or the path of an XML file.
        map: Render a top-down map to this PNG file.
        frame: Render the first frame to this PNG file.
    """
    for path in (map, frame):
        if path and path.suffix.lower() != ".png":
            raise InputError(f"{path}: --map and --frame take a file name that ends in .png")
    loaded_mission = load_mission(mission)
    print(_format_mission(loaded_mission))
    diagnostics = [
        *lint_mission(loaded_mission),
        *lint_handlers(loaded_mission),
        *lint_layout(loaded_mission),
    ]
    diagnostics.sort(key=lambda diagnostic: (diagnostic.source, diagnostic.line or 0))
    errors = [str(diagnostic) for diagnostic in diagnostics if diagnostic.level == "error"]
    if non_errors := [diagnostic for diagnostic in diagnostics if diagnostic.level != "error"]:
        print("", *non_errors, sep="\n")
    if toml := format_ordered_subgoals(loaded_mission):
        print(f"\nTo fix an order, arrange these in {loaded_mission.toml_source}:\n\n{toml}", end="")
    print(flush=True)
    if map or frame:
        from env_bridge.tools.check.images import save_frame, save_map

        for save_image, path in ((save_map, map), (save_frame, frame)):
            if path:
                try:
                    save_image(loaded_mission, path)
                    print(f"Drew {path}", flush=True)
                except InputError:
                    errors.append(f"cannot draw {path}, because the simulator does not support this mission")
    if errors:
        raise InputError("\n".join(errors))
    print("No errors.")


def _format_mission(mission: Mission) -> str:
    width = max((len(subgoal.name) for subgoal in mission.subgoals), default=0)
    rows = {
        "mission": [f"{mission.name} ({mission.hash})"],
        "actions": textwrap.wrap(", ".join(["no-op", *mission.actions[1:]]), 90),
        "subgoals": [f"{subgoal.name:<{width}}  {subgoal}" for subgoal in mission.subgoals],
        "in frame": textwrap.wrap(", ".join(mission.items), 90),
        "success": [SUCCESS_DESCRIPTIONS[mission.success_rule]] if mission.can_succeed else [],
        "episode": [
            f"up to {mission.max_ticks:,} ticks"
            + (", then Cairn truncates it" if mission.truncation_tick else "")
        ],
    }
    previous_error = ""
    for backend in VIEWS:
        if not (backend_error := _find_backend_error(mission, backend)):
            rows[backend] = ["yes"]
        else:
            rows[backend] = (
                ["no, for the same reason"]
                if backend_error == previous_error
                else f"no: {backend_error}".splitlines()
            )
        previous_error = backend_error
    return "\n".join(f"{label:<10}" + f"\n{'':<10}".join(lines or ["none"]) for label, lines in rows.items())


def _find_backend_error(mission: Mission, backend: str) -> str:
    try:
        if backend == "malmo" or isinstance(mission, RoomWorld):
            open_task(mission, backend).close()  # opens no connection before its first step
        else:
            get_world(mission)  # the same validation as `open_task`, without JIT compilation
    except InputError as error:
        return str(error)
    return ""
