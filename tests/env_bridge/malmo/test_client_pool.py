"""Several clients behind one bridge, with a real server."""

import threading
from concurrent.futures import ThreadPoolExecutor

from env_bridge.bridge.loop import BridgeOptions, run_bridge
from env_bridge.malmo.standin import Faults, StandIn
from tests.agent_server.server.harness import MISSION, start_server
from tests.env_bridge.malmo.support import reserve_closed_port
from tests.support import wait_until


def test_a_pool_skips_an_unreachable_client_and_recovers_one_that_crashed(tmp_path):
    stop = threading.Event()
    with (
        reserve_closed_port() as closed_address,
        StandIn(0) as healthy,
        StandIn(0, version="0.37.0", faults=Faults(crash=1, outage=0.3)) as crashing,
        start_server(tmp_path / "run", backend="malmo") as server,
        ThreadPoolExecutor(1) as executor,
    ):
        control = server.connect_control()

        def get_counter(standin, key):
            bridges = control.status()["bridges"]
            return sum(bridge[key] for bridge in bridges if bridge["name"].endswith(str(standin.address)))

        clients = (closed_address, str(crashing.address), str(healthy.address))
        future = executor.submit(run_bridge, MISSION, BridgeOptions(server.address, "malmo", clients), stop)
        try:
            wait_until(lambda: get_counter(crashing, "aborted"))
            crashing.faults = Faults(outage=0.3)
            initial_ticks = {standin: get_counter(standin, "ticks") for standin in (healthy, crashing)}
            wait_until(
                lambda: all(
                    get_counter(standin, "ticks") > ticks + 40 for standin, ticks in initial_ticks.items()
                )
            )
            assert get_counter(healthy, "aborted") == 0
        finally:
            stop.set()
        future.result()
