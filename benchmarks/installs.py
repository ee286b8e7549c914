"""Installs Cairn as a user would, in new environments outside the checkout, and runs it there.

python -m benchmarks.installs --python python3.15

It tests the last commit, and needs a package index and about 14 GB of disk.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

import tyro

ROOT = Path(__file__).parents[1]
PACKAGES = ("env_bridge", "agent_server")
TICKS = 400
TIMEOUT_SECONDS = 1200


class VirtualEnvironment:
    def __init__(self, directory: Path, python: str) -> None:
        self.directory = directory
        subprocess.run([python, "-m", "venv", directory / "venv"], check=True)
        self._variables = os.environ | {
            "PATH": f"{directory / 'venv' / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(directory / "cache"),
            "PYTHONPATH": "",
            "PIP_COMPILE": "0",  # byte-compiling all of torch would double the time
        }

    def start_command(self, *command: object) -> subprocess.Popen[str]:
        arguments = list(map(str, command))
        print(f"{self.directory.name}: {shlex.join(arguments)}", file=sys.stderr)
        return subprocess.Popen(
            arguments,
            cwd=self.directory,
            env=self._variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_command(self, *command: object, expected_exit_code: int = 0) -> str:
        return wait_for_output(self.start_command(*command), expected_exit_code)

    def block_cache_writes(self) -> dict[Path, int]:
        """Replace each __pycache__ directory with a file, which blocks writes even for root."""
        for package in self._find_package_directories():
            for directory in {source.parent for source in package.rglob("*.py")}:
                with suppress(FileNotFoundError):
                    rmtree(directory / "__pycache__")
                (directory / "__pycache__").touch()
        return self.get_modification_times()

    def get_modification_times(self) -> dict[Path, int]:
        return {
            path: path.stat().st_mtime_ns
            for package in self._find_package_directories()
            for path in package.rglob("*")
        }

    def read_tick_count(self, run_name: str) -> int:
        return json.loads((self.directory / run_name / "summary.json").read_text(encoding="utf-8"))["ticks"]

    def _find_package_directories(self) -> list[Path]:
        site = next(self.directory.glob("venv/lib/python*/site-packages"))
        return [site / package for package in PACKAGES]


def wait_for_output(process: subprocess.Popen[str], expected_exit_code: int = 0) -> str:
    try:
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.terminate()
    if process.returncode != expected_exit_code:
        raise SystemExit(f"{process.args!r} exited with {process.returncode}:\n{output}")
    return output


def install_and_train(
    source: object, environment: VirtualEnvironment, torch_requirement: str
) -> dict[str, object]:
    environment.run_command("pip", "install", torch_requirement)
    environment.run_command("pip", "install", source)
    install_command = (
        environment.run_command("cairn", "play", "two-room", expected_exit_code=2)
        .partition("Run: ")[2]
        .strip()
    )
    environment.run_command(*shlex.split(install_command))
    environment.run_command("python", "-c", "import env_bridge.tools.play.window")
    initial_times = environment.block_cache_writes()
    environment.run_command("cairn", "train", "two-room", "--ticks", TICKS, "--out", "trained")
    environment.run_command("cairn", "eval", "trained", "--episodes", 1)
    environment.run_command("cairn", "check", "two-room", "--map", "map.png")
    if environment.get_modification_times() != initial_times:
        raise SystemExit(f"running Cairn changed the installed files in {environment.directory}")
    return {"ticks": environment.read_tick_count("trained"), "missing_extra_command": install_command}


def install_and_run_bridge(
    wheel: Path, environment: VirtualEnvironment, server: VirtualEnvironment
) -> dict[str, object]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    environment.run_command("pip", "install", *project["dependency-groups"]["bridge"])
    environment.run_command("pip", "install", "--no-deps", wheel)
    environment.run_command("python", "-c", "import torch", expected_exit_code=1)
    environment.run_command("cairn", "marlo", "CliffWalking")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    server_process = server.start_command(
        "cairn", "serve", "two-room", "--ticks", TICKS, "--bind", address, "--out", "served"
    )
    try:
        environment.run_command("python", "-m", "env_bridge", "two-room", "--connect", address)
        wait_for_output(server_process)
    finally:
        server_process.terminate()
    return {
        "ticks": server.read_tick_count("served"),
        "python": environment.run_command("python", "--version").strip(),
    }


def main(python: str = sys.executable, bridge_python: str = sys.executable, torch: str = "torch") -> None:
    """Prints one JSON object, or stops at the first command that fails.

    Args:
        python: Runs the installs from the wheel and from git.
        bridge_python: Runs the bridge, without torch.
        torch: Installed first, so that a CPU build can be chosen.
    """
    with TemporaryDirectory() as temporary_name:
        temporary_directory = Path(temporary_name)
        wheel_environment, git_environment = (
            VirtualEnvironment(temporary_directory / "wheel", python),
            VirtualEnvironment(temporary_directory / "git", python),
        )
        wheel_environment.run_command("pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}")
        wheel = next(wheel_environment.directory.glob("*.whl"))
        results = {
            "wheel": install_and_train(wheel, wheel_environment, torch),
            "bridge": install_and_run_bridge(
                wheel, VirtualEnvironment(temporary_directory / "bridge", bridge_python), wheel_environment
            ),
            "git": install_and_train(f"git+{ROOT.as_uri()}", git_environment, torch),
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    tyro.cli(main)
