"""The log of all protocol messages on the agent's side, for bug reports."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

traffic_log = logging.getLogger(__name__)
traffic_log.propagate = False


@contextlib.contextmanager
def record_traffic(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(logging.FileHandler(path, "w", "utf-8")) as handler:
        handler.setFormatter(logging.Formatter("%(relativeCreated)9.1f ms %(message)s"))
        traffic_log.addHandler(handler)
        traffic_log.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            traffic_log.setLevel(logging.INFO)
            traffic_log.removeHandler(handler)
