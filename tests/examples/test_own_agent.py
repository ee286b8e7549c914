"""The example agent, installed by pip and used from outside the checkout."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.fleet import find_free_address

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-agent"
CAIRN_COMMAND = [sys.executable, "-P", "-m", "agent_server.cli"]


@pytest.fixture(scope="module")
def process_options(tmp_path_factory):
    directory = tmp_path_factory.mktemp("own-agent")
    source = shutil.copytree(EXAMPLE, directory / "source")  # building leaves files behind
    install = [
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        directory / "site",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True)
    return {"cwd": directory, "env": os.environ | {"PYTHONPATH": str(directory / "site")}, "text": True}


def run_cairn(process_options, line):
    return subprocess.run(
        [*CAIRN_COMMAND, *line.split()], stdout=subprocess.PIPE, check=True, **process_options
    ).stdout


@pytest.fixture(scope="module")
def trained(process_options):
    run_cairn(process_options, "train four-rooms --agent table --ticks 1000 --out run")
    early_report = json.loads(run_cairn(process_options, "eval run --episodes 20 --json"))
    run_cairn(process_options, "resume run --ticks 100000 --solved-after 150")
    return early_report


def test_it_learns_across_a_resume(process_options, trained):
    summary = json.loads((process_options["cwd"] / "run" / "summary.json").read_text())
    assert trained["success_rate"] < 0.5 and summary["solved"]
    assert json.loads(run_cairn(process_options, "eval run --episodes 20 --json"))["success_rate"] >= 0.9


def test_its_policy_is_pushed_to_a_server_and_succeeds_there(process_options, trained):
    address = find_free_address()
    line = f"serve four-rooms --agent table --bind {address} --ticks 600 --out served"
    with subprocess.Popen(
        [*CAIRN_COMMAND, *line.split()], stderr=subprocess.PIPE, **process_options
    ) as server:
        try:
            assert any("listens on" in line for line in server.stderr)
            run_cairn(process_options, f"policy push run --connect {address}")
            run_cairn(process_options, f"bridge four-rooms --connect {address}")
            assert server.wait(60) == 0
        finally:
            server.kill()
    records = map(json.loads, (process_options["cwd"] / "served" / "metrics.jsonl").read_text().splitlines())
    success_modes = [record["modes"] for record in records if record.get("status") == "success"]
    assert len(success_modes) >= 5 and set(map(tuple, success_modes)) == {("pushed",)}


def test_its_own_setting_is_swept(process_options):
    sweep = (
        (EXAMPLE / "sweep.toml")
        .read_text()
        .replace("[0, 1, 2]", "[0]\nepisodes = 2")
        .replace("20_000", "5000")
    )
    (process_options["cwd"] / "sweep.toml").write_text(sweep)
    run_cairn(process_options, "sweep sweep.toml")
    out = process_options["cwd"] / "runs" / "sweep"
    with (out / "report" / "runs.csv").open() as file:
        groups = [(row["group"], row["episodes"]) for row in csv.DictReader(file)]
    assert groups == [("own.epsilon=0.2", "2"), ("own.epsilon=0.8", "2")]
    first_lines = [path.read_text().splitlines()[:6] for path in out.glob("*/metrics.jsonl")]
    paths = [[json.loads(line).get("path") for line in lines] for lines in first_lines]
    assert paths[0] != paths[1]
