import re
from dataclasses import asdict, replace

import numpy as np
import pytest

from env_bridge.backend import NO_ACTION, RESET
from env_bridge.mission import load_mission
from env_bridge.task import open_task
from env_bridge.ticks import ObservationSpec, Status
from env_bridge.transport.codec import StepCodec
from env_bridge.transport.wire import BadMessageError

ENV_COUNT = 3


@pytest.fixture(scope="module")
def task():
    task = open_task(load_mission("two-room"), size=ENV_COUNT)
    task.step([RESET] * ENV_COUNT)
    return task


@pytest.fixture
def codec(task):
    return StepCodec(task.spec, ENV_COUNT)


@pytest.mark.parametrize("tick_count", [1, 4])
@pytest.mark.parametrize("offset", [0, 1])
def test_a_step_round_trips_into_writable_aligned_arrays(task, codec, tick_count, offset):
    batch = task.step(np.ones((ENV_COUNT, tick_count), int))
    body = codec.encode_step(batch)
    for buffer in (body, memoryview(bytearray(offset) + body)[offset:]):
        decoded = codec.decode_step(buffer)
        for name, expected in asdict(batch).items():
            np.testing.assert_array_equal(getattr(decoded, name), expected, strict=True)
            assert getattr(decoded, name).flags.behaved


def test_a_task_without_subgoals_or_items_round_trips_with_another_observation_spec(task):
    spec = replace(task.spec, subgoals=(), items=(), observation=ObservationSpec((5, 7, 3), "float32"))
    frames, empty = (
        np.random.default_rng(0).random((ENV_COUNT, 5, 7, 3), np.float32),
        np.zeros((ENV_COUNT, 0)),
    )
    batch = replace(task.step([0] * ENV_COUNT), frames=frames, met=empty, met_clock=empty, inventory=empty)
    codec = StepCodec(spec, ENV_COUNT)
    np.testing.assert_equal(asdict(codec.decode_step(codec.encode_step(batch))), asdict(batch))


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("status", [1], 7),
        ("clock", [2], -1),
        ("met_clock", [1, 2], -2),
        ("reward", [0], np.inf),
        ("pose", [2, 4], np.nan),
        ("tick_rewards", [1, 1], np.nan),
        ("tick_poses", [0, 1, 3], -np.inf),
    ],
)
def test_an_invalid_value_is_named_unless_its_row_is_aborted(task, codec, name, index, value):
    batch = task.step([[0, 0]] * ENV_COUNT)
    getattr(batch, name)[*index] = value
    with pytest.raises(BadMessageError, match=re.escape(f"{name}{index} must be") + f".*got {value}"):
        codec.decode_step(codec.encode_step(batch))
    batch.status[index[0]] = Status.ABORTED
    assert codec.decode_step(codec.encode_step(batch)).truncated[index[0]]


def test_a_body_of_the_wrong_length_is_rejected(task, codec):
    step = codec.encode_step(task.step([0] * ENV_COUNT))
    actions = codec.encode_actions(np.zeros((ENV_COUNT, 2)))
    for decode, body in ((codec.decode_step, step), (codec.decode_actions, actions)):
        for invalid_body in (b"", body[:-1], body + b"\0"):
            with pytest.raises(BadMessageError, match=f"got {len(invalid_body)} bytes"):
                decode(invalid_body)


def test_actions_round_trip_and_are_range_checked(codec):
    actions = np.array([[0, 6], [RESET, 0], [3, NO_ACTION]], np.int16)
    np.testing.assert_array_equal(codec.decode_actions(codec.encode_actions(actions)), actions, strict=True)
    for value in (7, -3):
        actions[2, 1] = value
        with pytest.raises(BadMessageError, match=rf"actions\[2, 1\] must be from -2 to 6, got {value}"):
            codec.decode_actions(codec.encode_actions(actions))
