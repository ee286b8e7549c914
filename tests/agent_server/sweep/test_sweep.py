"""`cairn sweep` as a process: locally, and on a real Ray cluster."""

import csv
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import psutil
import pytest

from agent_server import evaluate, resume
from agent_server.cli import main
from agent_server.runs.run_directory import RunDirectory
from tests.agent_server.server import tiny_agent
from tests.agent_server.server.harness import ROOT
from tests.agent_server.sweep import gated_agent
from tests.support import TIMEOUT_SECONDS, has_exited, wait_until

requires_ray = pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray has no build for Python 3.15")

TICKS = 1500
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def write_sweep(directory, seeds, closed_seeds=(), ticks=TICKS):
    (directory / "tiny.toml").write_text(f"""
        title = "Tiny"
        missions = ["four-rooms"]
        seeds = {seeds}
        episodes = 3
        [[variants]]
        label = "Walker"
        agent = "{gated_agent.NAME}"
        ticks = {ticks}
        envs = 1
        own.gate = {json.dumps(str(directory))}
    """)
    for seed in closed_seeds:
        (directory / f"closed-{seed}").touch()
    return directory / "runs" / "tiny"


@contextmanager
def start_sweep(directory, *flags, variables=None):
    process = psutil.Popen(
        [sys.executable, "-m", "agent_server.cli", "sweep", "tiny.toml", *flags],
        cwd=directory,
        env=ENVIRONMENT | (variables or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
            print(process.communicate(timeout=TIMEOUT_SECONDS)[0])


def wait_for_output(process, code=0):
    output = process.communicate(timeout=2 * TIMEOUT_SECONDS)[0]
    assert process.returncode == code and "Traceback" not in output, output
    return output


def wait_for_worker(directory, seed):
    marker = wait_until(lambda: next(directory.glob(f"waiting-{seed}-*"), None))
    return psutil.Process(int(marker.name.rpartition("-")[2]))


def read_json(run, name):
    return json.loads((run / name).read_text())


def read_report_rows(sweep_directory):
    with (sweep_directory / "report" / "runs.csv").open() as file:
        return [(row["group"], row["seed"], row["state"], row["episodes"]) for row in csv.DictReader(file)]


def test_an_interrupted_sweep_keeps_what_is_done_and_resumes_the_rest(tmp_path, monkeypatch, capsys):
    sweep_directory = write_sweep(tmp_path, [0, 1, 2], closed_seeds=[1])
    (tmp_path / "ray.py").write_text("raise ModuleNotFoundError('ray')")  # a local sweep does not import it
    with start_sweep(tmp_path, "--cpus", "1") as sweep:
        wait_for_worker(tmp_path, 1)
        processes = [sweep, *sweep.children(recursive=True)]
        connections = [connection for process in processes for connection in process.net_connections()]
        hosts = {
            endpoint.ip.removeprefix("::ffff:")
            for connection in connections
            for endpoint in (connection.laddr, connection.raddr)
            if endpoint
        }
        assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
        os.killpg(sweep.pid, signal.SIGINT)  # as a terminal does
        assert "The same command continues" in wait_for_output(sweep, 130)
    wait_until(lambda: all(map(has_exited, processes)))
    done, stopped = sweep_directory / "walker-seed0", sweep_directory / "walker-seed1"
    assert (
        read_json(stopped, "summary.json")["state"] == "stopped"
        and not (sweep_directory / "walker-seed2").exists()
    )
    modification_times = {path: path.stat().st_mtime_ns for path in done.rglob("*")}
    initial_metrics = (stopped / "metrics.jsonl").read_bytes()

    (tmp_path / "closed-1").unlink()
    with start_sweep(tmp_path, "--cpus", "1") as sweep:
        assert "2 of 3 runs to do" in wait_for_output(sweep)
    assert {path: path.stat().st_mtime_ns for path in done.rglob("*")} == modification_times
    assert b'"interrupted"' in initial_metrics and (stopped / "metrics.jsonl").read_bytes().startswith(
        initial_metrics
    )
    assert read_json(stopped, "summary.json")["ticks"] == TICKS
    assert read_report_rows(sweep_directory) == [("Walker", seed, "finished", "3") for seed in "012"]
    score = evaluate(done, episodes=3, agent=gated_agent.NAME)
    assert read_json(done, "evaluation.json")["mean_return"] == score["mean_return"]

    monkeypatch.chdir(tmp_path)
    main(["sweep", "tiny.toml"])
    assert "0 of 3 runs to do" in capsys.readouterr().err
    write_sweep(tmp_path, [0, 1, 2], ticks=99)
    assert "was run with ticks = 1500, and the sweep now has 99" in get_error_output(capsys)


def test_a_killed_worker_is_retried_and_a_failed_run_does_not_stop_the_others(tmp_path):
    sweep_directory = write_sweep(tmp_path, [tiny_agent.RAISES, 0], closed_seeds=[0])
    with start_sweep(tmp_path, "--cpus", "2") as sweep:
        for signal_number in (signal.SIGKILL, signal.SIGTERM):
            worker = wait_for_worker(tmp_path, 0)
            worker.send_signal(signal_number)
            wait_until(partial(has_exited, worker))
            (tmp_path / f"waiting-0-{worker.pid}").unlink()
        (tmp_path / "closed-0").unlink()
        output = wait_for_output(sweep, 1)
    assert output.count("Retrying walker-seed0") == 2 and "Retrying walker-seed1001" not in output
    assert "walker-seed1001 failed: the learner diverged" in output and "1 of 2 runs failed" in output
    assert read_report_rows(sweep_directory) == [
        ("Walker", "0", "finished", "3"),
        ("Walker", "1001", "unfinished", ""),
    ]


@requires_ray
def test_runs_are_returned_from_two_nodes_even_if_one_is_lost(tmp_path):
    sweep_directory = write_sweep(tmp_path, [0, 1], closed_seeds=[0, 1])
    with subprocess.Popen(
        [sys.executable, "-m", "tests.agent_server.sweep.two_nodes", tmp_path],
        env=ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as nodes:
        cluster = json.loads(nodes.stdout.readline())
        with start_sweep(
            tmp_path, "--ray-address", cluster["address"], variables=cluster["variables"]
        ) as sweep:
            workers = [wait_for_worker(tmp_path, seed) for seed in (0, 1)]
            for node in ("head", "second"):
                assert len(list(tmp_path.glob(f"{node}/cairn-*/run.json"))) == 1
            node_processes = psutil.Process(nodes.pid).children(recursive=True)
            assert not [
                process for process in node_processes if "dashboard.py" in " ".join(process.cmdline())
            ]
            assert not list(sweep_directory.glob("walker-*"))
            print("remove the second node", file=nodes.stdin, flush=True)
            wait_until(lambda: any(map(has_exited, workers)))
            for seed in (0, 1):
                (tmp_path / f"closed-{seed}").unlink()
            wait_for_output(sweep)
    assert read_report_rows(sweep_directory) == [("Walker", seed, "finished", "3") for seed in "01"]
    assert not list(tmp_path.glob("head/cairn-*"))
    assert resume(sweep_directory / "walker-seed1", {"ticks": TICKS + 100})["ticks"] == TICKS + 100


@requires_ray
def test_an_invalid_ray_address_fails_immediately(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_sweep(tmp_path, [0])
    assert "HOST:PORT" in get_error_output(capsys, "--ray-address", "head")
    with monkeypatch.context() as patch:
        patch.setattr("ray.init", lambda *_, **__: pytest.fail("ray.init would start a node"))
        patch.setenv("RAY_ADDRESS", "local")
        for address in ("local", "auto", ""):
            assert "HOST:PORT" in get_error_output(capsys, "--ray-address", address)
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unconnected_socket.getsockname()[1]}"
        assert f"no Ray cluster answers at {address}" in get_error_output(
            capsys, "--ray-address", address, code=1
        )


def get_error_output(capsys, *flags, code=2):
    with pytest.raises(SystemExit) as exit_info:
        main(["sweep", "tiny.toml", *flags])
    assert exit_info.value.code == code
    return capsys.readouterr().err


def test_a_sweep_never_writes_among_other_files_or_beside_another_sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sweep_directory = write_sweep(tmp_path, [0])
    assert "holds no sweep" in get_error_output(capsys, "--out", ".")
    assert "--cpus must be" in get_error_output(capsys, "--cpus", "0")
    sweep_directory.mkdir(parents=True)
    lock_holder = RunDirectory(sweep_directory)
    assert "in use by another" in get_error_output(capsys)
    lock_holder.close()
