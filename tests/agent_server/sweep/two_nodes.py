"""A Ray cluster of two nodes with one CPU each, and a separate temporary directory for each.

Prints its address and environment variables. A line on standard input removes the second node, and
end-of-file stops the cluster. This is the only code that starts Ray nodes.
"""

import json
import os
import secrets
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from ray.cluster_utils import Cluster

SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    "enable_worker_prestart": False,
    "event_stats": False,
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "raylet_report_resources_period_milliseconds": 1000,
    "task_events_report_interval_ms": 0,
    "worker_niceness": 0,
}


@contextmanager
def isolate_ray_nodes():
    """Nodes started in this context listen on loopback, require a token, and contact no other machine.

    Even with the dashboard and usage statistics off, Ray's API server queries the cloud providers' metadata
    addresses. No option disables that process or the autoscaler's, and tasks need neither.
    """
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback, on Linux too
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.node.Node.start_monitor"),
    ):
        yield


def run_cluster(directory):
    with isolate_ray_nodes():
        cluster = Cluster()
        nodes = []
        for name, options in (("head", {"_system_config": SYSTEM_CONFIG}), ("second", {})):
            (directory / name).mkdir()
            with patch.dict(os.environ, TMPDIR=str(directory / name), RAY_TMPDIR="/tmp"):
                nodes.append(cluster.add_node(include_dashboard=False, **options))
        variables = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
        print(json.dumps({"address": cluster.address, "variables": variables}), flush=True)
        for _ in sys.stdin:
            cluster.remove_node(nodes[1], allow_graceful=False)
        cluster.shutdown()


if __name__ == "__main__":
    run_cluster(Path(sys.argv[1]))
