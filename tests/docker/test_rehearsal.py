"""The compose file's commands in network namespaces. `python -m benchmarks.compose` is the full scenario."""

import sys
from pathlib import Path

import pytest

from benchmarks.stack import ComposeStack, find_missing_prerequisite, read_compose_config, wait_until

DASHBOARD_REQUEST_SCRIPT = """import sys, urllib.request as request
address = "http://dashboard:8050/api/status?run=tcp://server:5555"
print(request.urlopen(request.Request(address, headers={"Authorization": "Bearer " + sys.argv[1]})).read())"""


def test_the_compose_commands_train_across_hosts(tmp_path):
    if reason := find_missing_prerequisite():
        pytest.skip(reason)
    config = read_compose_config("standin")
    bin_directories = {
        service["build"]["dockerfile"]: Path(sys.executable).parent for service in config["services"].values()
    }
    with ComposeStack(config, tmp_path, bin_directories) as stack:
        stack.start_services()
        wait_until("ticks", lambda: stack.get_status()["ticks"] > 20, 200)
        assert [name for name, process in stack.processes.items() if process.poll() is not None] == ["keys"]
        (bridge,) = stack.get_status()["bridges"]
        assert (bridge["backend"], bridge["realtime"]) == ("malmo", True)
        assert stack.run_command("bridge", "ls", "/srv/bridge-keys").stdout.split() == [
            "bridge.key_secret",
            "server.key",
        ]
        wait_until("the dashboard", lambda: "#token=" in (tmp_path / "dashboard.log").read_text(), 200)
        token = (tmp_path / "dashboard.log").read_text().split("#token=")[1].strip()
        responses = [
            stack.run_command("server", "python", "-c", DASHBOARD_REQUEST_SCRIPT, sent_token)
            for sent_token in (token, "wrong")
        ]
        assert '"mission":"two-room"' in responses[0].stdout and "401" in responses[1].stderr
    assert (tmp_path / "volumes" / "runs" / "two-room" / "summary.json").is_file(), stack.read_logs()
