"""Serializes step batches and actions as message bodies of little-endian arrays."""

import math

import numpy as np

from env_bridge.backend import NO_ACTION
from env_bridge.ticks import Status, StepBatch, TaskSpec
from env_bridge.transport.wire import BadMessageError

ACTION_DTYPE = np.dtype("<i2")
FLOAT, INT = np.dtype("<f4"), np.dtype("<i4")
FLOAT_FIELDS = ("reward", "pose", "tick_rewards", "tick_poses")

Column = tuple[str, np.dtype, tuple[int, ...]]  # a StepBatch field, with the dtype and shape of one row


class StepCodec:
    """The codec of one bridge. A step's tick count follows from the length of its body."""

    def __init__(self, spec: TaskSpec, env_count: int) -> None:
        self._spec, self._env_count = spec, env_count
        self._fixed_bytes = self._count_bytes(0)
        self._bytes_per_tick = self._count_bytes(1) - self._fixed_bytes

    def encode_step(self, batch: StepBatch) -> bytes:
        columns = self._list_columns(batch.tick_rewards.shape[1])
        return b"".join(np.ascontiguousarray(getattr(batch, name), dtype).data for name, dtype, _ in columns)

    def decode_step(self, body: bytes | memoryview) -> StepBatch:
        """The result shares memory with `body` where that is writable and aligned."""
        tick_count = _count_ticks("a step", len(body), self._fixed_bytes, self._bytes_per_tick)
        arrays, offset = {}, 0
        for name, dtype, row_shape in self._list_columns(tick_count):
            array = np.ndarray((self._env_count, *row_shape), dtype, body, offset)
            arrays[name] = array if array.flags.behaved else array.copy()
            offset += array.nbytes
        batch = StepBatch(**arrays)
        _validate_step(batch)
        return batch

    def encode_actions(self, actions: np.ndarray) -> bytes:
        """`actions` has the shape (env_count, tick_count)."""
        return np.asarray(actions, ACTION_DTYPE).tobytes()

    def decode_actions(self, body: bytes | memoryview) -> np.ndarray:
        tick_count = _count_ticks("the actions", len(body), 0, self._env_count * ACTION_DTYPE.itemsize)
        actions = np.frombuffer(body, ACTION_DTYPE).reshape(self._env_count, tick_count).copy()
        action_count = len(self._spec.actions)
        is_valid = (actions >= NO_ACTION) & (actions < action_count)
        _check_values("actions", actions, is_valid, f"from {NO_ACTION} to {action_count - 1}")
        return actions

    def _list_columns(self, tick_count: int) -> list[Column]:
        spec = self._spec
        return [
            ("reward", FLOAT, ()),
            ("pose", FLOAT, (5,)),
            ("clock", INT, ()),
            ("tick_rewards", FLOAT, (tick_count,)),
            ("tick_poses", FLOAT, (tick_count, 5)),
            ("met_clock", INT, (len(spec.subgoals),)),
            ("inventory", np.dtype("<i2"), (len(spec.items),)),
            ("met", np.dtype(bool), (len(spec.subgoals),)),
            ("status", np.dtype("u1"), ()),
            ("frames", np.dtype(spec.observation.dtype).newbyteorder("<"), spec.observation.shape),
        ]

    def _count_bytes(self, tick_count: int) -> int:
        columns = self._list_columns(tick_count)
        return self._env_count * sum(dtype.itemsize * math.prod(shape) for _, dtype, shape in columns)


def select_rows(batch: StepBatch, env_indices: list[int] | np.ndarray) -> StepBatch:
    """The rows at `env_indices`, which must be sorted and unique."""
    if len(env_indices) == len(batch.status):
        return batch
    return StepBatch(**{name: getattr(batch, name)[env_indices] for name in StepBatch.__dataclass_fields__})


def _count_ticks(content: str, byte_count: int, fixed_bytes: int, bytes_per_tick: int) -> int:
    tick_count, remainder = divmod(byte_count - fixed_bytes, bytes_per_tick)
    if tick_count < 1 or remainder:
        raise BadMessageError(
            f"the body of {content} must have {fixed_bytes} bytes plus {bytes_per_tick} for each of at least "
            f"one tick, got {byte_count} bytes"
        )
    return tick_count


def _validate_step(batch: StepBatch) -> None:
    _check_values("status", batch.status, batch.status <= Status.ABORTED, f"<= {Status.ABORTED}")
    checks = (
        ("clock", batch.clock >= 0, ">= 0"),
        ("met_clock", batch.met_clock >= -1, ">= -1"),
        *((name, np.isfinite(getattr(batch, name)), "finite") for name in FLOAT_FIELDS),
    )
    for name, is_valid, requirement in checks:
        if not is_valid.all():
            is_valid[batch.status == Status.ABORTED] = True  # the fields of an aborted row are undefined
            _check_values(name, getattr(batch, name), is_valid, requirement)


def _check_values(name: str, values: np.ndarray, is_valid: np.ndarray, requirement: str) -> None:
    if not is_valid.all():
        index = np.argwhere(~is_valid)[0].tolist()
        raise BadMessageError(f"{name}{index} must be {requirement}, got {values[*index]}")
