import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from agent_server.algorithms.learner_process import REALTIME_NICENESS, LearnerProcess
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError
from tests.agent_server.algorithms.experiences import learn_until_done, make_experience, make_learner
from tests.docs.pages import ROOT


@pytest.fixture(scope="module")
def process():
    """Shared, since starting one takes seconds. The first test needs it unused, and the last one kills it."""
    with closing(make_learner("dqn", learner_class=LearnerProcess)) as process:
        yield process


def test_the_process_learns_exactly_like_a_learner(process):
    learner = make_learner("dqn")
    np.testing.assert_equal(first_weights := process.get_weights(), learner.get_weights())
    for each in (learner, process):
        assert learn_until_done(each, make_experience(4, 15)) == [5]
    np.testing.assert_equal(process.get_weights(), learner.get_weights())
    np.testing.assert_equal(process.state_dict(), learner.state_dict())
    np.testing.assert_equal(process.replay.read(process.replay.rows), learner.replay.read(range(60)))
    np.testing.assert_equal(first_weights, make_learner("dqn").get_weights())


def test_the_process_restores_a_checkpoint(process):
    learn_until_done(learner := make_learner("dqn"), make_experience(4, 16))
    process.replay.restore(100, learner.replay.read(learner.replay.rows))
    process.load_state_dict(*learner.state_dict())
    assert (process.replay.rows, process.update_count) == (range(100, 164), 7)
    np.testing.assert_equal(process.get_weights().arrays, learner.get_weights().arrays)


def test_errors_reach_the_caller_and_leave_the_weights_finite(process):
    with pytest.raises(InputError, match="is missing"):
        process.load_weights({})
    with pytest.raises(FloatingPointError):
        process.learn(make_experience(4, 99, reward=np.full(396, np.nan)), realtime=True)
    assert all(np.isfinite(array).all() for array in process.get_weights().arrays.values())
    assert psutil.Process(process.pid).nice() >= REALTIME_NICENESS


def test_the_process_ignores_sigterm(process):
    expected = process.state_dict()
    os.kill(process.pid, signal.SIGTERM)
    np.testing.assert_equal(process.state_dict()[0], expected[0])


def test_the_process_is_out_of_reach_of_ctrl_c_and_its_death_is_an_operational_error(process):
    assert os.getpgid(process.pid) != os.getpgrp()
    os.kill(process.pid, signal.SIGKILL)
    with pytest.raises(OperationalError, match="the learner process exited by signal 9"):
        process.state_dict()


def test_settings_that_the_child_refuses_are_an_input_error():
    with pytest.raises(InputError, match=r"meta\.capacity"):
        make_learner("dqn", {"meta": {"capacity": 10**12}}, learner_class=LearnerProcess)


PARENT_SCRIPT = """
from agent_server.algorithms.learner_process import LearnerProcess
from tests.agent_server.algorithms.experiences import make_learner
print((process := make_learner("dqn", learner_class=LearnerProcess)).pid, flush=True)
input()
"""


def test_killing_the_parent_leaves_no_process_and_no_file(tmp_path):
    options = {"cwd": ROOT, "env": os.environ | {"TMPDIR": str(tmp_path)}, "text": True}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT], **options, **pipes) as parent:
        assert int(parent.stdout.readline())
        parent.kill()
        # The child inherits the standard error, which therefore ends only once the child has exited.
        assert parent.communicate(timeout=30) == ("", "")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
