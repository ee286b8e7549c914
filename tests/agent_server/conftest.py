import pytest

from tests.agent_server.server.harness import start_server


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def server(run):
    with start_server(run) as served:
        yield served
