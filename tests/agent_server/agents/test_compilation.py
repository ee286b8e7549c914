"""Numba compiles or loads every kernel before the first tick, when no real-time game is waiting."""

import subprocess
import sys

from numba.core.dispatcher import Dispatcher

from agent_server.agents import load_agent_class
from agent_server.settings import resolve_settings
from env_bridge.task import open_task
from tests.agent_server.agents.toys import run_actor
from tests.docs.pages import ROOT
from tests.env_bridge.mission.samples import APPLE, make_item_rewards, make_room_mission

# Ordered so that no agent depends on kernels that an earlier one compiled for it.
CASES = [
    ("h-dqn", "paper", "sim"),
    ("drqn", "pixels", "sim"),
    ("hg-dagger-dqn", "fast", "sim"),
    ("dqn", "fast", "grid"),
    ("stepwise-uhrl", "fast", "sim"),
]


def list_signatures():
    return {
        f"{module_name}.{name}{signature}"
        for module_name, module in sys.modules.copy().items()
        if module_name.startswith("agent_server.")
        for name, value in vars(module).items()
        if isinstance(value, Dispatcher)
        for signature in value.signatures
    }


def run_cases():
    mission = make_room_mission(APPLE.replace('z="4"', 'z="2"'), make_item_rewards(apple=1))
    small = {"network": {"width": 16}, "learning": {"warmup": 20, "batch": 4, "period": 8}, "threads": 1}
    for name, preset, backend in CASES:
        task = open_task(mission, backend)
        agent = load_agent_class(name)(task.spec, resolve_settings(small, {"agent": name, "preset": preset}))
        signatures = list_signatures()
        run_actor(agent, task, 640 // agent.policy.action_repeat, exchange_period=8)
        assert agent.counters()["updates"], name
        assert list_signatures() == signatures, (name, list_signatures() - signatures)


def test_no_kernel_gains_a_signature_after_the_constructor():
    # In a new process, since other tests have compiled the kernels in this one.
    program = "from tests.agent_server.agents.test_compilation import run_cases; run_cases()"
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
