"""Emulates `docker compose up`, with the stand-in as Minecraft. Requires root and docker-compose.

python -m benchmarks.compose [--ticks N]
"""

import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tyro

from benchmarks.dockerfiles import install_dockerfile
from benchmarks.stack import (
    KEY_FLAGS,
    ROOT,
    ComposeStack,
    find_missing_prerequisite,
    read_compose_config,
    wait_until,
)

TICKS_PER_PHASE = 400


def main(ticks: int | None = None, torch_index: str = "https://pypi.org/simple") -> None:
    """Install, train, restart the server and Minecraft, swap a policy, and train to the end.

    Args:
        ticks: The tick limit. By default the run continues in real time until the mission is solved.
        torch_index: The server image's TORCH_INDEX.
    """
    if reason := find_missing_prerequisite():
        sys.exit(f"cannot emulate the compose file: {reason}")
    config = read_compose_config("standin", SERVE_FLAGS=f"--ticks {ticks}" if ticks else "")
    start_time = time.monotonic()

    def log_progress(text: str) -> None:
        print(f"{time.monotonic() - start_time:6.0f} s  {text}", flush=True)

    with tempfile.TemporaryDirectory() as temporary_name:
        directory, bin_directories = Path(temporary_name), {}
        for build in (service["build"] for service in config["services"].values()):
            if (dockerfile := build["dockerfile"]) not in bin_directories:
                bin_directories[dockerfile] = install_dockerfile(
                    ROOT / dockerfile, directory / Path(dockerfile).stem, {"TORCH_INDEX": torch_index}
                )
                log_progress(f"installed {dockerfile}")
        with ComposeStack(config, directory, bin_directories) as stack:
            try:
                for message in run_scenario(stack):
                    log_progress(message)
            except Exception:
                print(stack.read_logs(), file=sys.stderr)
                raise


def run_scenario(stack: ComposeStack) -> Iterator[str]:
    def wait_for_more_ticks() -> int:
        target_ticks = stack.get_status()["ticks"] + TICKS_PER_PHASE
        wait_until("more ticks", lambda: stack.get_status()["ticks"] >= target_ticks, 300)
        return target_ticks

    assert stack.run_command("bridge", "python", "-c", "import torch").returncode, "the bridge has torch"
    stack.start_services("minecraft")
    stack.wait_for_condition("minecraft", "service_healthy")
    doctor_result = stack.run_command("bridge", "cairn", "doctor", "--minecraft", "minecraft:10000")
    assert re.search(r"^ok +dial-back", doctor_result.stdout, re.MULTILINE), doctor_result
    yield "`cairn doctor` on the bridge's host passed the dial-back check"

    stack.start_services()
    ticks_before_restart = wait_for_more_ticks()
    yield f"played {ticks_before_restart} ticks across three hosts"

    exit_code = stack.restart_service("server")
    assert stack.get_status()["ticks"] >= ticks_before_restart, "the run did not resume"
    yield f"the server exited with {exit_code} and resumed, to {wait_for_more_ticks()} ticks"

    stack.restart_service("minecraft")
    yield f"Minecraft restarted, and the run continued to {wait_for_more_ticks()} ticks"

    for arguments in (("push", "/srv/runs/two-room"), ("follow",)):
        result = stack.run_command("server", "cairn", "policy", *arguments, *KEY_FLAGS)
        assert result.returncode == 0, result.stderr
        yield f"policy {arguments[0]}: {result.stdout.strip()}"

    exit_codes = [stack.processes[name].wait() for name in ("server", "bridge")]
    assert exit_codes == [0, 0], f"server and bridge exited with {exit_codes}"
    assert stack.processes["dashboard"].poll() is None, "the dashboard has stopped"
    summary = stack.directory / "volumes" / "runs" / "two-room" / "summary.json"
    yield f"finished: {json.dumps(json.loads(summary.read_text()))}"


if __name__ == "__main__":
    tyro.cli(main)
