"""`cairn standin`."""

import inspect
import logging
import re
from dataclasses import fields
from typing import Annotated

from env_bridge.malmo.messages import SUPPORTED_VERSIONS
from env_bridge.malmo.network import DEFAULT_PORT
from env_bridge.malmo.standin import Faults, StandIn
from env_bridge.malmo.standin.server import DEFAULT_LATE_PROBABILITY
from env_bridge.utils.arguments import Flag, FlagGroup
from env_bridge.utils.command import stop_on_signals

log = logging.getLogger(__name__)

NO_FAULTS = Faults()
# Python discards attribute docstrings, so the help is read from the source.
_FAULT_DOCSTRINGS = dict(re.findall(r'(\w+): .*\n +"""([^"]*)"""', inspect.getsource(Faults)))
_FAULT_FLAGS = FlagGroup(
    "fault injection",
    [Flag(field.name, field.type, _FAULT_DOCSTRINGS[field.name], field.default) for field in fields(Faults)],
    Faults,
)


def run(
    port: int = DEFAULT_PORT,
    host: str = "127.0.0.1",
    seed: int = 0,
    lockstep: bool = False,
    late: float = DEFAULT_LATE_PROBABILITY,
    malmo_version: str = SUPPORTED_VERSIONS[0],
    faults: Annotated[Faults, _FAULT_FLAGS] = NO_FAULTS,
) -> None:
    """Serve the simulator on Malmo's TCP protocol, instead of a Minecraft client. It is not Minecraft.

    Args:
        port: The control port; 0 selects a free port.
        host: The interface to listen on. Malmo's protocol has no authentication.
        seed: Seeds command latency, item scatter and fault injection.
        lockstep: Advance one tick per command, instead of running in real time.
        late: The probability that a command takes effect after two ticks instead of one, as in the simulator.
        malmo_version: The Malmo version to report.
    """
    with (
        stop_on_signals() as stop,
        StandIn(
            port, host, seed=seed, lockstep=lockstep, late=late, version=malmo_version, faults=faults
        ) as standin,
    ):
        log.info(
            "Standing in for Minecraft at %s, as Malmo %s. Ctrl-C stops.", standin.address, malmo_version
        )
        stop.wait()
