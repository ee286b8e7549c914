import json
import subprocess
import sys
from dataclasses import replace
from itertools import product
from unittest import mock

import numpy as np
import pytest
import torch

from agent_server import load_policy
from agent_server.export.graph import COUNTER_KEYS, PolicyGraph
from agent_server.export.writing import export_onnx
from agent_server.policies.network_player import NetworkPlayer
from agent_server.presets import AGENTS
from agent_server.runs.headers import MissionText, PolicyHeader, RunSpec, Version
from agent_server.runs.policy import LoadedPolicy
from agent_server.server import launch
from agent_server.settings import resolve_settings
from env_bridge.utils.errors import InputError
from tests.agent_server.policies.random_policy import build_random_policy
from tests.agent_server.server.harness import MISSION, SPEC, write_policy
from tests.docs.pages import read_code_blocks

onnxruntime = pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")

DECISION_COUNT = 52
STALLED_DECISIONS = range(8, 28)  # the frame is unchanged for long enough to trigger one stall recovery


def assert_same_actions(loaded, run_graph, inputs):
    rng, slot, carry = np.random.default_rng(0), loaded.start(), inputs["carry"]
    macro_actions, subgoals = set(), set()
    settings = loaded.policy.model_spec.settings.inputs
    for tick in range(DECISION_COUNT * settings.hold):
        if tick // settings.hold not in STALLED_DECISIONS:
            frame = rng.integers(0, 256, (12, 12, 1)).repeat(7, 0).repeat(7, 1)
            frame |= rng.integers(0, 4, frame.shape)
        feed = {"frame": frame.astype(np.uint8), "carry": carry, "met": rng.random(len(SPEC.subgoals)) < 0.4}
        action, carry = run_graph({name: feed[name] for name in inputs})
        expected_action, slot = loaded.act(feed["frame"], slot, feed["met"])
        state = {key: array[0] for key, array in slot.memory.next_state.items()}
        expected_counters = [state["subgoal"] + 1, state["macro_action"], slot.memory.tick]
        assert [action, *carry[:3]] == [expected_action, *expected_counters]
        np.testing.assert_allclose(carry[len(COUNTER_KEYS) :][: len(state["lstm"])], state["lstm"], atol=1e-3)
        macro_actions.add(state["macro_action"])
        subgoals.add(state["subgoal"])
    assert carry[len(COUNTER_KEYS) - 1] == state["recovery_count"] == bool(settings.nudge_after)
    assert len(macro_actions) > 1 and (len(subgoals) > 1 or loaded.policy.model_spec.is_flat)


def assert_same_actions_in_torch(policy):
    graph = PolicyGraph(policy)

    def run_graph(feed):
        with mock.patch("torch.compiler.is_exporting", return_value=True):
            return [output.numpy() for output in graph(*map(torch.from_numpy, feed.values()))]

    inputs = {name: tensor.numpy() for name, tensor in graph.build_example_inputs().items()}
    assert_same_actions(LoadedPolicy(None, NetworkPlayer(policy)), run_graph, inputs)


@pytest.mark.parametrize(
    ("agent", "preset"),
    sorted({*product(AGENTS, ["fast", "pixels", "paper"]), ("uhrl", "fast")}),
)
def test_graph_matches_the_player(agent, preset):
    assert_same_actions_in_torch(build_random_policy(agent, preset))


def test_graph_matches_with_other_settings_and_commands():
    spec = replace(
        SPEC, actions=(*SPEC.actions, "jump 1", "jump 0", "craft stick"), latching=(*SPEC.latching, "jump")
    )
    assert_same_actions_in_torch(
        build_random_policy("hg-dagger-drqn", "pixels", spec, inputs={"stack": 4, "hold": 3})
    )
    assert_same_actions_in_torch(build_random_policy("h-dqn", "paper", inputs={"stack": 1, "hold": 2}))


@pytest.mark.parametrize(("agent", "preset"), [("hg-dagger-drqn", "fast"), ("h-dqn", "paper")])
def test_onnxruntime_matches_load_policy(agent, preset, tmp_path):
    metadata, arrays = build_random_policy(agent, preset).export()
    text = MissionText.from_mission(MISSION)
    subject = RunSpec(agent=agent, backend="grid", spec=SPEC, mission=text)
    version = Version(number=1, ticks=0, origin="learner")
    PolicyHeader(subject=subject, version=version, player=metadata).write(path := tmp_path / "policy", arrays)
    export_onnx(path, output_path := tmp_path / "new" / "policy.onnx")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # further threads spin while they wait
    session = onnxruntime.InferenceSession(output_path, options)
    inputs = {node.name: np.zeros(node.shape, np.float32) for node in session.get_inputs()}
    assert list(inputs) == ["frame", "carry", "met"][: 2 + (preset == "paper")]
    assert_same_actions(load_policy(path), lambda feed: session.run(None, feed), inputs)
    assert json.loads(session.get_modelmeta().custom_metadata_map["cairn"])["actions"] == list(SPEC.actions)
    assert b".py" not in output_path.read_bytes()[:50_000]


def test_documented_script_succeeds_without_torch(tmp_path):
    summary = launch.train(
        "two-room", resolve_settings({"solved_after": 2}), backend="grid", out=tmp_path / "run"
    )
    export_onnx(summary["run"], tmp_path / "policy.onnx")
    (script,) = (block.text for block in read_code_blocks("docs/export.md") if block.language == "python")
    script = (
        script.replace('backend="sim"', 'backend="grid"') + "import sys; assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "True\n"), result.stderr


def test_unexportable_input_is_refused(tmp_path, monkeypatch):
    output_path = tmp_path / "policy.onnx"
    with pytest.raises(InputError, match="TinyAgent cannot be exported; those of hg-dagger-dqn"):
        export_onnx(write_policy(tmp_path / "plugin"), output_path)
    policy = write_policy(tmp_path / "policy", agent="dqn")
    with pytest.raises(InputError, match=r"ends in \.onnx"):
        export_onnx(policy, policy)
    with pytest.raises(InputError, match="not a working dqn"):
        export_onnx(policy, output_path)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r"Run: pip .*\[export]"):
        export_onnx(policy, output_path)
    assert not output_path.exists()


@pytest.mark.parametrize(("repeats_last_subgoal", "expected"), [(True, len(SPEC.subgoals) - 1), (False, 0)])
def test_the_subgoal_once_all_are_achieved(repeats_last_subgoal, expected):
    policy = build_random_policy("h-dqn", "paper")
    policy.repeats_last_subgoal = repeats_last_subgoal
    graph = PolicyGraph(policy)
    frame, carry, met = graph.build_example_inputs().values()
    assert graph(frame, carry, ~met)[1][0] == expected + 1
