import queue
import threading
from contextlib import ExitStack, closing

import pytest

from agent_server.dashboard.catalog import Catalog
from agent_server.dashboard.serving import serve_dashboard
from tests.agent_server.server.harness import start_server
from tests.support import TIMEOUT_SECONDS


@pytest.fixture
def start_dashboard():
    """Starts dashboards, and returns the URL of each."""
    with ExitStack() as stack:

        def start_thread(connect=None, directories=(), **options):
            stop, urls = threading.Event(), queue.Queue()
            arguments = stack.enter_context(closing(Catalog(connect, None, directories))), urls.put, stop
            thread = threading.Thread(target=serve_dashboard, args=arguments, kwargs={"port": 0} | options)
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop.set)
            return urls.get(timeout=TIMEOUT_SECONDS)

        yield start_thread


@pytest.fixture
def server(tmp_path):
    with start_server(tmp_path / "run") as served:
        yield served
