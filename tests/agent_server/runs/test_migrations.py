"""Reading a file of an earlier format through a chain of migrations."""

import numpy as np
import pytest

from agent_server.runs import files, migrations
from agent_server.runs.checkpoint import Chunk
from agent_server.runs.headers import PolicyHeader
from agent_server.runs.migrations.migration import Migration
from env_bridge.utils.errors import InputError
from tests.agent_server.server import tiny_agent
from tests.agent_server.server.harness import write_policy


def rename_weight(arrays, header, agent_name):
    return {f"{agent_name}.{header['player']['action']}": arrays["weight"]}


def increment_action(header, agent_name):
    return header | {"player": {"action": header["player"]["action"] + 1}}


def raise_format(monkeypatch, migrations_by_offset):
    """Simulate a later release, with migrations keyed by their offset from the current version."""
    current = files.FORMAT_VERSION
    for offset, sequence in migrations_by_offset.items():
        monkeypatch.setitem(migrations.MIGRATIONS, current + offset, sequence)
    monkeypatch.setattr(files, "FORMAT_VERSION", current + 3)


def test_migrations_apply_in_order_and_leave_the_file_unchanged(tmp_path, monkeypatch):
    path = write_policy(tmp_path / "policy", action=3, weight=7)
    data = path.read_bytes()
    increment, other_kind = Migration("policy", increment_action), Migration("checkpoint", increment_action)
    rename = Migration("policy", increment_action, rename_weight)
    raise_format(monkeypatch, {0: [increment, other_kind], 2: [increment, rename]})

    header, arrays = PolicyHeader.read(path)
    assert header.player == {"action": 6} and arrays == {f"{tiny_agent.NAME}.5": 7}
    assert PolicyHeader.read_header(path) == header and path.read_bytes() == data
    header.write(path, arrays)
    assert PolicyHeader.read(path) == (header, arrays)


def test_a_chunk_is_migrated_for_the_agent_of_its_run(tmp_path, monkeypatch):
    Chunk(start=0, stop=1).write(tmp_path / "chunk", {"option": np.ones(1)})
    rename = Migration(
        "replay chunk", convert_arrays=lambda arrays, _, agent_name: {agent_name: arrays["option"]}
    )
    raise_format(monkeypatch, {1: [rename]})
    assert Chunk.read(tmp_path / "chunk", "dqn")[1] == {"dqn": 1}


def test_a_later_format_is_refused_with_both_versions(tmp_path, monkeypatch):
    current = files.FORMAT_VERSION
    with monkeypatch.context() as later_release:
        raise_format(later_release, {})
        path = write_policy(tmp_path / "policy")
    with pytest.raises(InputError, match=f"format {current + 3}, .* up to {current};"):
        PolicyHeader.read(path)
