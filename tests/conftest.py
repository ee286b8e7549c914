import logging
import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def isolate_user_keys(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(autouse=True, scope="session")
def restore_sigint_handler():
    """A shell's background job ignores SIGINT, and so would every command that a test starts."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def warnings():
    """The server's warnings. caplog misses them once a command has turned off propagation."""
    messages, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("agent_server").addHandler(handler)
    yield messages
    logging.getLogger("agent_server").removeHandler(handler)
