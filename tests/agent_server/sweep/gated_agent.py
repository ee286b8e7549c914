"""The tiny agent, slowed down in mid-run while a marker file of the test exists."""

import os
import time
from pathlib import Path

from tests.agent_server.server.tiny_agent import TinyAgent

NAME = f"{__name__}:GatedAgent"
UPDATES_BEFORE_GATE = 5


class GatedAgent(TinyAgent):
    """While `closed-SEED` exists in the directory `own.gate`, creates `waiting-SEED-PID` and sleeps."""

    def __init__(self, spec, settings):
        super().__init__(spec, settings)
        self.gate, self.seed = Path(settings.own["gate"]), settings.seed

    def act(self, slots, ticks, pinned=None):
        if self.updates >= UPDATES_BEFORE_GATE and (self.gate / f"closed-{self.seed}").exists():
            (self.gate / f"waiting-{self.seed}-{os.getpid()}").touch()
            time.sleep(0.25)
        return super().act(slots, ticks, pinned)
