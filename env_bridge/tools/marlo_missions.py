"""The missions bundled with the `marlo` package. They are templates, which marlo itself renders."""

import io
import re
from contextlib import redirect_stdout
from typing import Any

from env_bridge.malmo.marlo_loader import import_marlo
from env_bridge.mission.names import format_unknown_name
from env_bridge.utils.errors import InputError

_ENV_ID_PATTERN = re.compile(r"MarLo-(.+)-v\d+", re.IGNORECASE)


def list_marlo_missions() -> list[str]:
    return sorted(_load_env_specs())


def render_marlo_xml(name: str) -> str:
    specs = _load_env_specs()
    requested_name = _ENV_ID_PATTERN.sub(r"\1", name)
    for spec_name, spec in specs.items():
        if spec_name.lower() == requested_name.lower():
            with redirect_stdout(io.StringIO()):  # one template prints its parameters
                return spec.make().render_mission_spec().strip()
    raise InputError(
        f"{format_unknown_name('MarLO mission', requested_name, specs)} (`cairn marlo` lists them)"
    )


def _load_env_specs() -> dict[str, Any]:
    registry = import_marlo().gym.envs.registry
    specs = {match[1]: spec for spec in registry.all() if (match := _ENV_ID_PATTERN.fullmatch(spec.id))}
    del specs["RawXMLEnv"]  # a wrapper for the user's own XML
    return specs
