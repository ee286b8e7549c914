"""`cairn doctor`."""

from pathlib import Path

from env_bridge.utils.command import OperationalError


def run(minecraft: tuple[str, ...] = (), mission: str | None = None, out: Path | None = None) -> None:
    """Check the installation and each Minecraft client, and print a fix for each failed check.

    Args:
        minecraft: The HOST:PORT of each client. Without it, 127.0.0.1:10000 is tried, and may be absent.
        mission: Also drive each client twice along a route through this mission, planned in the simulator.
        out: A new directory for frames and traffic. With --mission, by default runs/doctor-DATE-TIME.
    """
    from env_bridge.tools.doctor.checks import run_checks

    failure_count = 0
    for result in run_checks(minecraft, mission, out):
        print(result, flush=True)
        failure_count += result.verdict == "FAIL"
    if failure_count:
        raise OperationalError(f"{failure_count} check(s) failed")
