"""The dashboard's HTTP API, without a browser: access control and data sources."""

import json
import re
import socket
import sys
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from agent_server.dashboard.catalog import Catalog
from agent_server.dashboard.serving import serve_dashboard
from agent_server.runs.folder import METRICS, SUMMARY
from agent_server.server import launch
from benchmarks.fleet import find_free_address
from benchmarks.human import call_dashboard
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.agent_server.server.harness import (
    TINY_FLAGS,
    make_tiny_settings,
    resume_server,
    start_process,
    start_server,
)
from tests.support import TIMEOUT_SECONDS, has_exited, wait_until


def send_request(address, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=TIMEOUT_SECONDS)
    headers = {"Authorization": f"Bearer {address.partition('#token=')[2]}"} | headers
    headers = {name: value for name, value in headers.items() if value}
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def test_only_same_origin_requests_are_accepted(start_dashboard, server):
    address = start_dashboard(server.address)
    port, pin = urlsplit(address).port, f"/api/use?run={server.address}&version=1"
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Authorization": None},
        {"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"},
        {"Host": f"127.0.0.1.example:{port}"},
    ):
        assert send_request(address, pin, "POST", **headers).status == 403, headers
    assert send_request(address, pin).status == 404
    assert send_request(address, "/", Host="rebound.example").status == 403
    assert server.connect_control().status()["live"]["mode"] == "follow"
    for host in (f"localhost:{port}", f"[::1]:{port}", "localhost"):
        assert send_request(address, pin, "POST", Host=host, Origin=f"http://{host}").status == 200
    assert server.connect_control().status()["live"]["mode"] == "pinned"
    assert "frame-ancestors 'none'" in send_request(address, "/").getheader("Content-Security-Policy")


@pytest.mark.parametrize(("host", "name"), [("127.0.0.1", "localhost"), ("0.0.0.0", "lab.example")])
def test_it_needs_a_token_by_default(start_dashboard, host, name):
    address, token = start_dashboard(host=host).split("#token=")
    for given, status in (("", 401), (token[:-1], 401), ("%FF\xe9", 401), (token, 200)):
        assert send_request(address, "/api/runs", Host=name, Authorization=f"Bearer {given}").status == status


def test_invalid_listen_options_are_rejected():
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        for options, reason in (
            ({"port": occupied_socket.getsockname()[1]}, "cannot listen"),
            ({"port": 70_000}, "cannot listen"),
            ({"host": ""}, "empty"),
            ({"token": "short"}, "at least 16"),
        ):
            with pytest.raises(InputError, match=reason):
                serve_dashboard(Catalog(None, None, ()), print, threading.Event(), **options)


def test_a_request_reaches_only_the_listed_runs(start_dashboard, server, tmp_path):
    (listed_directory := tmp_path / "shown").mkdir()
    address = start_dashboard(server.address, [listed_directory])
    for path in (
        f"/api/mission?run={server.run}",
        f"/api/mission?run={listed_directory}/../run",
        f"/api/glimpse?run={server.address}&bridge=one",
        f"/api/use?run={server.address}&version={2**64}",
    ):
        assert send_request(address, path, "POST" if "use?" in path else "GET").status == 400
    assert send_request(address, "/../app.py").status == 404


def get_final_rate(history, name):
    values = next(curve["values"] for curve in history["curves"] if curve["name"] == name)
    return values[-1] if values else None


def test_curves_follow_a_run_across_a_restart_and_match_its_directory(start_dashboard, tmp_path):
    run, connect = tmp_path / "run", find_free_address()
    address = start_dashboard(connect, [tmp_path])
    with start_server(run, make_tiny_settings(early_stop=False), bind=connect) as served:
        bridge = served.connect_bridge()
        for status in (Status.SUCCESS, Status.FAILURE):
            bridge.play_episode(3, status)
        wait_until(
            lambda: get_final_rate(call_dashboard(address, "history", run=connect), "all episodes") == 0.5
        )
        assert call_dashboard(address, "first") == connect
    with resume_server(run) as served:
        bridge = served.connect_bridge()
        for _ in range(2):
            bridge.play_episode(3, Status.FAILURE)
        wait_until(lambda: get_final_rate(call_dashboard(address, "history", run=connect), "axe") == 0.25)
        live = call_dashboard(address, "history", run=connect)
    assert call_dashboard(address, "first") == str(run)
    assert call_dashboard(address, "history", run=run)["paths"] == live["paths"] and len(live["paths"]) == 4
    assert "only a running server" in send_request(address, f"/api/follow?run={run}", "POST").text


def test_a_snapshot_has_its_frame_as_a_data_url(start_dashboard, server):
    address, bridge = start_dashboard(server.address), server.connect_bridge()

    def request_snapshot():
        bridge.play_episode(3)
        return call_dashboard(address, "glimpse", run=server.address, bridge=1, env=0)

    assert wait_until(request_snapshot)["frame"].startswith("data:image/png;base64,")


def test_a_damaged_run_is_named(start_dashboard, server):
    server.connect_bridge().play_episode(3)
    server.stop()
    address = start_dashboard(directories=[server.run])
    for name in (METRICS, SUMMARY):
        with (server.run / name).open("a") as file:
            file.write('{"not": "a record"}\n')
        response = send_request(address, f"/api/history?run={server.run}")
        assert response.status == 400 and f"{name} is damaged" in response.text


def read_dashboard_url(stream):
    return next(match[1] for line in stream if (match := re.match(r"Dashboard: (\S+)", line)))


def test_the_command_opens_the_runs_here_and_stops_on_a_signal(server):
    server.stop()
    with start_process("dashboard", "run", "--port", 0, cwd=server.run.parent) as process:
        assert call_dashboard(read_dashboard_url(process.stdout), "status", run="run")["state"] == "stopped"
        process.terminate()
        assert (process.wait(TIMEOUT_SECONDS), process.stderr.read()) == (0, "")


def test_a_runs_own_dashboard_dies_with_it(tmp_path):
    flags = "--dashboard", "--bind", find_free_address(), "--out", tmp_path / "run"
    with start_process("serve", "two-room", *TINY_FLAGS, *flags) as process:
        address = read_dashboard_url(process.stderr)
        assert json.loads(send_request(address, "/api/runs").text) == [flags[2]]
        children = psutil.Process(process.pid).children()
        process.kill()

    assert children and wait_until(lambda: all(map(has_exited, children)))


def test_a_runs_token_survives_a_resume_and_fits_no_other_run(tmp_path):
    def get_token(name):
        flags = "--dashboard", "--bind", find_free_address(), "--out", tmp_path / name, "--resume"
        with start_process("serve", "two-room", *TINY_FLAGS, *flags) as process:
            address = read_dashboard_url(process.stderr)
            assert send_request(address, "/api/runs", Authorization="Bearer").status == 401
            token = address.partition("#token=")[2]
            assert token not in str([child.cmdline() for child in psutil.Process(process.pid).children()])
        return token

    assert get_token("first") == get_token("first") != get_token("second")


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(InputError, match=r"uvicorn is not installed. Run: pip .*\[dashboard]"):
        launch.train("two-room", make_tiny_settings(), out=tmp_path, own_bridge=False, dashboard=True)
    assert not any(tmp_path.iterdir())
