"""Charsets and peer addresses on a mission's sockets."""

import json
import socket
from contextlib import closing
from dataclasses import replace

import pytest

from env_bridge.backend import Ending
from env_bridge.malmo import messages
from env_bridge.malmo.client.connection import MissionConnection
from env_bridge.malmo.client.control import ControlReply
from env_bridge.malmo.framing import add_length_prefix
from env_bridge.malmo.network import MinecraftAddress
from env_bridge.malmo.standin import Faults
from env_bridge.malmo.traffic import record_traffic
from tests.env_bridge.malmo.support import LONG_TIMEOUTS, make_short_mission, open_backend, play_episode
from tests.support import wait_until

NON_ASCII_EDITS = [
    ("Two rooms", "Café € 部屋 🙂"),
    ("<Name>Cairn<", "<Name>Zoë<"),
    ('"out_of_time"', '"délai_時"'),
]


def open_mission_connection(timeouts):
    reservation = ControlReply(messages.OK, local_ip="127.0.0.1", peer_ip="127.0.0.2")
    connection = MissionConnection(MinecraftAddress("127.0.0.2", 10000), reservation, None, timeouts)
    connection.start_receiver()
    return closing(connection)


def connect_from(source_ip, port):
    return socket.create_connection(("127.0.0.1", port), 60, source_address=(source_ip, 0))


@pytest.mark.parametrize("cp1252", [0, 1])
def test_non_ascii_text_is_sent_as_ascii_and_accepted_in_either_charset(cp1252, tmp_path):
    mission = make_short_mission(tick_count=3, edits=NON_ASCII_EDITS)
    with (
        open_backend(mission, lockstep=True, faults=Faults(cp1252=cp1252)) as (backend, _),
        record_traffic(tmp_path / "log"),
    ):
        last_report = play_episode(backend)[-1]
    assert (last_report.ending[0], last_report.reward[0]) == (Ending.TIME, -1)
    log = (tmp_path / "log").read_text("utf-8")
    sent = "".join(line for line in log.splitlines() if "> control" in line)
    assert sent.isascii() and "Caf&#233; &#8364; &#37096;&#23627; &#128578;" in sent
    assert "<Summary>Café € " in log and '"Name":"Zoë"' in log and "<HumanReadableStatus>délai_" in log


def test_only_the_clients_address_can_send_rewards_and_observations():
    with open_mission_connection(LONG_TIMEOUTS) as connection:
        for channel in connection.ports:
            with connect_from("127.0.0.3", connection.ports[channel]) as rejected:
                assert rejected.recv(1) == b""
        with (
            connect_from("127.0.0.2", connection.ports["rewards"]) as rewards,
            connect_from("127.0.0.1", connection.ports["observations"]) as observations,
        ):
            rewards.sendall(add_length_prefix(b"0:1.0"))
            observations.sendall(add_length_prefix(b'{"XPos":1}'))
            state = wait_until(
                lambda: (latest := connection.peek_state()).rewards and latest.observations and latest
            )
    assert state.rewards[0].getValue() == 1 and json.loads(state.observations[0].text) == {"XPos": 1}


def test_the_connect_back_error_names_a_rejected_address():
    with (
        open_mission_connection(replace(LONG_TIMEOUTS, dial_back=1)) as connection,
        connect_from("127.0.0.3", connection.ports["mission"]),
    ):
        assert "from 127.0.0.3, expected 127.0.0.2" in str(wait_until(lambda: connection.failure))
