"""AgentHost against the stand-in."""

import json
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from env_bridge.malmo import client
from env_bridge.malmo.client import MissionErrorCode, MissionException
from env_bridge.malmo.network import LISTENER_PORTS, MinecraftAddress
from env_bridge.malmo.standin import Faults, StandIn
from env_bridge.malmo.traffic import record_traffic
from env_bridge.mission.document import NAMESPACE
from tests.env_bridge.malmo.support import LONG_TIMEOUTS, make_short_mission, reserve_closed_port
from tests.support import wait_until


def start_mission(host, *addresses, xml=None):
    pool = client.ClientPool([client.ClientInfo(*address) for address in addresses])
    spec = client.MissionSpec((xml or make_short_mission().build_malmo_xml()).encode(), True)
    host.startMission(spec, pool, client.MissionRecordSpec(), 0, "test")


def wait_for_final_state(host):
    wait_until(lambda: (state := host.peekWorldState()).has_mission_begun and not state.is_mission_running)
    return host.getWorldState()


@pytest.fixture
def host():
    host = client.AgentHost(LONG_TIMEOUTS)
    yield host
    host.close()


def test_a_mission_that_ends_between_polls_reports_its_start_and_reward(host):
    with StandIn(0) as standin:
        start_mission(host, standin.address, xml=make_short_mission(tick_count=3).build_malmo_xml())
        state = wait_for_final_state(host)
    assert [reward.getValue() for reward in state.rewards] == [-1] and not state.errors
    assert (state.number_of_observations_since_last_state, len(state.observations)) == (3, 1)
    next_state = host.getWorldState()
    assert next_state.has_mission_begun and not (
        next_state.rewards or next_state.observations or next_state.video_frames
    )


def test_a_minimal_mission_needs_no_placement_video_or_commands(host):
    minimal_xml = (
        f'<Mission xmlns="{NAMESPACE}"><About><Summary/></About><ServerSection><ServerHandlers>'
        '<FlatWorldGenerator generatorString="3;7,2*3,2;1;"/><ServerQuitFromTimeUp timeLimitMs="100"/>'
        "</ServerHandlers></ServerSection><AgentSection><Name>A</Name><AgentStart/>"
        "<AgentHandlers><ObservationFromFullStats/></AgentHandlers></AgentSection></Mission>"
    )
    with StandIn(0) as standin:
        start_mission(host, standin.address, xml=minimal_xml)
        state = wait_for_final_state(host)
    assert json.loads(state.observations[0].text)["YPos"] == 4 and not (state.video_frames or state.errors)


def test_an_unreachable_client_in_the_pool_is_skipped(host):
    with reserve_closed_port() as closed_address, StandIn(0) as standin:
        start_mission(host, MinecraftAddress.from_string(closed_address), standin.address)
        assert standin.started_mission_count == 1


def test_a_running_host_and_a_busy_client_reject_a_mission(host):
    with StandIn(0, lockstep=True) as standin:
        start_mission(host, standin.address)
        wait_until(lambda: host.peekWorldState().is_mission_running)
        with pytest.raises(MissionException) as running_error:
            start_mission(host, standin.address)
        with pytest.raises(MissionException, match="busy") as busy_error:
            start_mission(client.AgentHost(LONG_TIMEOUTS), standin.address)
    assert running_error.value.details.errorCode is MissionErrorCode.MISSION_ALREADY_RUNNING
    assert busy_error.value.details.errorCode is MissionErrorCode.MISSION_INSUFFICIENT_CLIENTS_AVAILABLE


def test_a_command_without_a_mission_is_an_error_in_the_state(host):
    host.sendCommand("move 1")
    assert "no mission" in host.getWorldState().errors[0].text
    assert not host.getWorldState().errors


def test_listeners_bind_only_the_interface_that_routes_to_the_client():
    def get_listening_addresses():
        return {
            connection.laddr
            for connection in psutil.Process().net_connections()
            if connection.status == psutil.CONN_LISTEN
        }

    host = client.AgentHost(replace(LONG_TIMEOUTS, dial_back=300))
    with StandIn(0, faults=Faults(no_dial_back=1)) as standin:
        initial_addresses = get_listening_addresses()
        start_mission(host, standin.address)
        host_addresses = get_listening_addresses() - initial_addresses
        host.close()
        assert not get_listening_addresses() - initial_addresses
    assert len(host_addresses) == 4 and all(
        ip == "127.0.0.1" and port in LISTENER_PORTS for ip, port in host_addresses
    )


def test_a_non_ascii_experiment_id_is_sent_as_ascii(tmp_path):
    with (
        StandIn(0) as standin,
        closing(client.AgentHost(LONG_TIMEOUTS)) as host,
        record_traffic(tmp_path / "log"),
    ):
        pool = client.ClientPool([client.ClientInfo(*standin.address)])
        host.startMission(
            client.MissionSpec(make_short_mission().build_malmo_xml()), pool, None, 0, "expérience"
        )
        assert standin.started_mission_count == 1
    assert (tmp_path / "log").read_bytes().isascii()
