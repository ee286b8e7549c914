"""Runs a `Learner` in a child process, so that learning never holds the server's GIL.

Calls and their results are pickled over a private socket. Weights go through a memory-mapped file that has
no name, so nothing is left of it when both processes have exited.
"""

import mmap
import os
import pickle
import signal
import tempfile
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from agent_server.algorithms.experience import Experience, LearnResult, Weights
from agent_server.algorithms.learner import Learner
from agent_server.core.types import Arrays, Metadata
from agent_server.policies.model_spec import ModelSpec
from env_bridge.utils.child_process import ChildProcess, ParentProcess
from env_bridge.utils.command import OperationalError

REALTIME_NICENESS = 15


class LearnerReply(NamedTuple):
    result: Any
    weights_version: int
    update_count: int
    replay_rows: range


class LearnerProcess:
    """Implements `SupportsLearning`. Each call blocks until the child has answered."""

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator) -> None:
        self.replay = RemoteReplay(self)
        self.update_count = 0
        self._weights = Weights(0, {})
        self._lock = threading.Lock()
        with tempfile.TemporaryFile() as weights_file:
            descriptor = weights_file.fileno()
            arguments = {"model_spec": model_spec, "rng": rng, "weights_descriptor": descriptor}
            self._child = ChildProcess(
                f"{__name__}:{serve_learner.__name__}", arguments, pass_fds=[descriptor]
            )
            self.pid = self._child.pid
            try:
                self._shared_weights = _map_weights(descriptor, self._receive_reply())
                self.call_method("replay.read", range(0))  # any reply delivers the first weights
            except BaseException:
                self._child.close(timeout_seconds=0)
                raise

    def call_method(self, method_path: str, *args: Any) -> Any:
        """Call a method of the child's `Learner`, and raise what it raises."""
        with self._lock:
            with suppress(ConnectionError):  # `_receive_reply` reports the child's exit
                _send_message(self._child.connection, (method_path, args))
            reply: LearnerReply = self._receive_reply()
            if reply.weights_version != self._weights.version:
                arrays = {name: array.copy() for name, array in self._shared_weights.items()}
                self._weights = Weights(reply.weights_version, arrays)
            self.update_count, self.replay.rows = reply.update_count, reply.replay_rows
            return reply.result

    def _receive_reply(self) -> Any:
        try:
            message = _receive_message(self._child.connection)
        except EOFError, ConnectionError:
            exit_error = OperationalError(f"the learner process exited {self._child.describe_exit()}")
            raise self._child.wait_for_error() or exit_error from None
        if isinstance(message, Exception):
            raise message
        return message

    def learn(self, experience: Experience, realtime: bool) -> LearnResult:
        return self.call_method("learn", experience, realtime)

    def get_weights(self) -> Weights:
        return self._weights

    def load_weights(self, arrays: Arrays) -> None:
        self.call_method("load_weights", arrays)

    def state_dict(self) -> tuple[Metadata, Arrays]:
        return self.call_method("state_dict")

    def load_state_dict(self, metadata: Metadata, arrays: Arrays) -> None:
        self.call_method("load_state_dict", metadata, arrays)

    def close(self) -> None:
        self._child.close()


class RemoteReplay:
    """Implements `ReplayStorage` for the child's replay."""

    def __init__(self, process: LearnerProcess) -> None:
        self.rows = range(0)
        self._process = process

    def read(self, rows: range) -> Arrays:
        return self._process.call_method("replay.read", rows)

    def restore(self, first_row: int, columns: Arrays) -> None:
        self._process.call_method("replay.restore", first_row, columns)


def serve_learner(
    parent: ParentProcess, model_spec: ModelSpec, rng: np.random.Generator, weights_descriptor: int
) -> None:
    """The child's main function. The end of the connection raises EOFError, which exits the process."""
    # systemd and Slurm send SIGTERM to every process, and the final checkpoint needs this one.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    learner = Learner(model_spec, rng)
    weights = learner.get_weights().arrays
    weights_dtype = np.dtype([(name, array.dtype, array.shape) for name, array in weights.items()])
    os.ftruncate(weights_descriptor, weights_dtype.itemsize)
    shared_weights = _map_weights(weights_descriptor, weights_dtype)
    _send_message(parent.connection, weights_dtype)
    shared_version = 0
    while True:
        method_path, args = _receive_message(parent.connection)
        if method_path == "learn" and args[1]:  # a real-time environment must not wait for a core
            os.nice(max(0, REALTIME_NICENESS - os.nice(0)))
        try:
            result = attrgetter(method_path)(learner)(*args)
        except Exception as error:
            error.add_note(f"In the learner process:\n{traceback.format_exc()}")
            _send_message(parent.connection, error)
            continue
        version, weights = learner.get_weights()
        if version != shared_version:
            for name, array in weights.items():
                shared_weights[name][...] = array
            shared_version = version
        _send_message(
            parent.connection, LearnerReply(result, version, learner.update_count, learner.replay.rows)
        )


def _map_weights(descriptor: int, weights_dtype: np.dtype) -> Arrays:
    record = np.ndarray((), weights_dtype, mmap.mmap(descriptor, weights_dtype.itemsize))
    return {name: record[name] for name in weights_dtype.names or ()}


def _send_message(connection: Connection, message: Any) -> None:
    """Unlike `Connection.send`, pickling into a file writes each large array with the GIL released."""
    with open(connection.fileno(), "wb", closefd=False) as file:
        pickle.dump(message, file, protocol=5)


def _receive_message(connection: Connection) -> Any:
    """The buffer never reads into a later message, since requests and replies alternate."""
    with open(connection.fileno(), "rb", closefd=False) as file:
        try:
            return pickle.load(file)
        except pickle.UnpicklingError as error:  # the sender exited in the middle of a message
            raise EOFError from error
