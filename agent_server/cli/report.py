"""`cairn report`."""

from pathlib import Path

from agent_server.runs.folder import RUNS


def run(directories: tuple[Path, ...], /, out: Path | None = None) -> None:
    """Compare runs on one HTML page, and write each figure as PNG and CSV. Unfinished runs are included.

    Args:
        directories: Run directories, sweep directories, or their parents.
        out: The output directory. By default report/ in the given directory, or runs/report for several.
    """
    from agent_server.report.page import write_report

    page_path = write_report(
        directories, out or (directories[0] if len(directories) == 1 else RUNS) / "report"
    )
    print(f"Report: {page_path}")
