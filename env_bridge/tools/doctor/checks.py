"""Runs the doctor's checks in dependency order: installation, connection, route search and episodes."""

import contextlib
import os
import platform
import re
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from env_bridge.malmo import MalmoBackend, MinecraftError, Patience
from env_bridge.malmo.backend import DEFAULT_MINECRAFT_ADDRESS
from env_bridge.malmo.client.control import query_version
from env_bridge.malmo.errors import UnreachableError
from env_bridge.malmo.marlo_loader import import_marlo
from env_bridge.malmo.network import MinecraftAddress
from env_bridge.malmo.traffic import record_traffic
from env_bridge.mission import Mission, load_mission
from env_bridge.task import build_task_spec
from env_bridge.tools.doctor.episode_checks import EpisodeChecker, format_outcome
from env_bridge.tools.doctor.results import CheckResult, make_result
from env_bridge.tools.doctor.route_search import Route, find_route
from env_bridge.utils.errors import InputError

DEFAULT_MISSION = "two-room"
SCHEMA_FILES = ("Mission.xsd", "MissionEnded.xsd", "MissionHandlers.xsd", "MissionInit.xsd", "Types.xsd")


def run_checks(
    clients: tuple[str, ...],
    mission_name: str | None,
    output_directory: Path | None,
    timeouts: Patience | None = None,
) -> Iterator[CheckResult]:
    timeouts = timeouts or Patience()
    addresses = [MinecraftAddress.from_string(client) for client in clients or (DEFAULT_MINECRAFT_ADDRESS,)]
    mission = replace(load_mission(mission_name or DEFAULT_MISSION), start_area=None)
    build_task_spec(mission, "malmo")  # raises InputError for a mission that runs only on the grid backend
    if output_directory and output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty; give --out a new directory")
    if mission_name and output_directory is None:
        output_directory = Path("runs") / time.strftime("doctor-%Y%m%d-%H%M%S")
    if not (yield from _check_installation()):
        return
    route, needs_route = None, bool(mission_name)
    for address in addresses:
        try:
            version = query_version(address, timeouts, threading.Event())
        except UnreachableError as error:
            yield CheckResult("FAIL" if clients or mission_name else "note", "reach", str(error))
            continue
        except MinecraftError as error:
            yield CheckResult("FAIL", "version", str(error))
            continue
        yield CheckResult("ok", "reach", f"{address} replies")
        yield CheckResult("ok", "version", f"Malmo {version}")
        if needs_route:
            route, needs_route = (yield from _search_route(mission)), False
        client_directory = output_directory and output_directory / re.sub(r"[^\w.]", "-", str(address))
        with (
            contextlib.closing(MalmoBackend(mission, str(address), timeouts=timeouts)) as backend,
            record_traffic(client_directory / "traffic.log")
            if client_directory
            else contextlib.nullcontext(),
        ):
            yield from EpisodeChecker(mission, backend, client_directory).check_client(route)
        if client_directory:
            yield CheckResult(
                "note", "saved", f"frames and traffic for a bug report are in {client_directory}"
            )


def _check_installation() -> Generator[CheckResult, None, bool]:
    """Returns whether marlo can be imported."""
    yield CheckResult("ok", "cairn", f"{metadata.version('cairn-rl')} on Python {platform.python_version()}")
    try:
        import_marlo()
    except InputError as error:
        yield CheckResult("FAIL", "marlo", str(error))
        return False
    yield CheckResult("ok", "marlo", f"{metadata.version('marlo')} on Cairn's own Malmo client")
    yield _check_schema_directory()
    return True


def _check_schema_directory() -> CheckResult:
    """Cairn does not read MALMO_XSD_PATH, but a Minecraft client started from the same environment does."""
    directory = os.environ.get("MALMO_XSD_PATH")
    if not directory:
        return CheckResult("ok", "schemas", "MALMO_XSD_PATH is not set; only Minecraft needs it")
    missing = [name for name in SCHEMA_FILES if not Path(directory, name).is_file()]
    message = f"MALMO_XSD_PATH is {directory}" + (f", which lacks {', '.join(missing)}" if missing else "")
    return make_result(not missing, "schemas", message, "Set it to Malmo's Schemas directory, or unset it")


def _search_route(mission: Mission) -> Generator[CheckResult, None, Route | None]:
    try:
        route = find_route(mission)
    except InputError as error:
        yield CheckResult("note", "route", f"none, as the simulator does not support this mission: {error}")
        return None
    summary = f"{route.follower.clock} ticks in the simulator: {format_outcome(route.follower, mission)}"
    if route.is_complete:
        yield CheckResult("ok", "route", summary)
    else:
        yield CheckResult("note", "route", f"none succeeds with every subgoal; using the best, of {summary}")
    return route
