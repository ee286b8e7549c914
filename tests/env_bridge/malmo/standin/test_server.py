"""The stand-in's protocol, over raw sockets and without Cairn's client."""

import json
import re
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack

import pytest

from env_bridge.malmo.standin import Faults, StandIn
from env_bridge.utils.errors import InputError

MISSION_XML = (
    "<Mission><About><Summary>walk</Summary></About><ModSettings><MsPerTick>20</MsPerTick></ModSettings>"
    '<ServerSection><ServerHandlers><FlatWorldGenerator generatorString="3;7,3*1;1;" forceReset="true"/>'
    '<DrawingDecorator><DrawCuboid x1="0" y1="3" z1="-2" x2="0" y2="3" z2="-2" type="gold_block"/>'
    "</DrawingDecorator><ServerQuitWhenAnyAgentFinishes/></ServerHandlers></ServerSection>"
    '<AgentSection mode="Survival"><Name>Walker</Name>'
    '<AgentStart><Placement x="0.5" y="4" z="-4.5" yaw="0"/><Inventory/></AgentStart><AgentHandlers>'
    "<VideoProducer><Width>84</Width><Height>84</Height></VideoProducer><ObservationFromHotBar/>"
    '<ContinuousMovementCommands/><RewardForSendingCommand reward="-1"/>'
    '<RewardForMissionEnd><Reward description="goal" reward="100"/></RewardForMissionEnd>'
    '<AgentQuitFromTouchingBlockType><Block type="gold_block" description="goal"/>'
    "</AgentQuitFromTouchingBlockType></AgentHandlers></AgentSection></Mission>"
)


def format_mission_init(ports, version="0.36.0", experiment_id="one"):
    fields = {
        "ClientIPAddress": "127.0.0.1",
        "ClientMissionControlPort": 0,
        "ClientCommandsPort": 0,
        "AgentIPAddress": "ignored.invalid",
        "AgentMissionControlPort": ports[0],
        "AgentVideoPort": ports[1],
        "AgentDepthPort": 0,
        "AgentLuminancePort": 0,
        "AgentObservationsPort": ports[2],
        "AgentRewardsPort": ports[3],
        "AgentColourMapPort": 0,
    }
    connection = "".join(f"<{tag}>{value}</{tag}>" for tag, value in fields.items())
    return (
        '<?xml version="1.0" encoding="utf-8"?><MissionInit xmlns="http://ProjectMalmo.microsoft.com" '
        f'SchemaVersion="" PlatformVersion="{version}">{MISSION_XML}'
        f"<ExperimentUID>{experiment_id}</ExperimentUID>"
        f"<ClientRole>0</ClientRole><ClientAgentConnection>{connection}</ClientAgentConnection></MissionInit>"
    )


def read_messages(stream):
    while header := stream.read(4):
        yield stream.read(struct.unpack(">I", header)[0])


def exchange_line(address, line):
    with socket.create_connection(address, 60) as connection, connection.makefile("rb") as stream:
        connection.sendall(line.encode() + b"\n")
        return b"".join(read_messages(stream)).decode()


def test_an_episode_follows_the_mods_message_order():
    with StandIn(0) as standin, ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]

        def accept_channel(index):
            connection = stack.enter_context(listeners[index].accept()[0])
            return read_messages(stack.enter_context(connection.makefile("rb")))

        assert exchange_line(standin.address, "MALMO_REQUEST_CLIENT:0.36.0:20000:one") == "MALMOOK"
        assert (
            exchange_line(
                standin.address, format_mission_init([listener.getsockname()[1] for listener in listeners])
            )
            == "MALMOOK"
        )
        mission = accept_channel(0)
        assert next(mission) == b'<?xml version="1.0" encoding="UTF-8"?><ping/>'
        echo = next(message for message in mission if b"ping" not in message).decode()
        assert 'SchemaVersion="" PlatformVersion="0.36.0"><Mission><About>' in echo
        assert exchange_line(standin.address, "MALMO_REQUEST_CLIENT:0.36.0:20000:two") == "MALMOBUSY"
        port = int(re.search(r"<ClientCommandsPort>(\d+)<", echo)[1])
        stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"quit\nfly 1\nmove 1\n")
        frames, observations, rewards = (list(accept_channel(index)) for index in (1, 2, 3))
        end_message = list(mission)[-1].decode()

    assert {len(frame) for frame in frames} == {20 + 84 * 84 * 3}
    assert struct.unpack(">5f", frames[0][:20]) == (0.5, 4, -4.5, 0, 0)
    assert {key.split("_")[0] for key in json.loads(observations[0])} == {"Hotbar"}
    assert rewards == [b"0:-1.0"]  # this mission allows neither `quit` nor `fly`
    assert (
        "<Status>ENDED</Status><HumanReadableStatus>goal</HumanReadableStatus>"
        '<Reward><Value dimension="0" value="100"/></Reward>'
        f'<MissionDiagnostics><VideoData frameType="VIDEO" framesSent="{len(frames)}"'
    ) in end_message


@pytest.mark.parametrize(
    ("lines", "reply_pattern"),
    [
        (["MALMO_REQUEST_CLIENT:0.37.0:20000:a"], r"MALMOERRORVERSIONMISMATCH.*expected \S+:0\.36\.0: - "),
        (
            [format_mission_init([0] * 4, version="0.37.0")],
            r"MALMOERRORVERSIONMISMATCH \(Got 0\.37\.0, expected 0\.36",
        ),
        (["MALMO_REQUEST_CLIENT:0.36.0:20000:a", format_mission_init([0] * 4)], "MALMOBUSY$"),
        (["MALMO_REQUEST_CLIENT:0.36.0:0:a", "MALMO_REQUEST_CLIENT:0.36.0:0:b"], "MALMOOK$"),
        (["MALMO_REQUEST_CLIENT:0.36.0:20000:a", "MALMO_CANCEL_REQUEST"], "MALMOOK$"),
        (["MALMO_REQUEST_CLIENT:0.36.0:soon:a"], "MALMOERROR"),
        (["MALMO_CANCEL_REQUEST"], "MALMOERROR"),
        (["MALMO_KILL_CLIENT"], "MALMOERRORNOTKILLABLE$"),
        (["MALMO_FIND_SERVERa"], "MALMONOSERVER$"),
        (["<MissionInit><unclosed>"], "MALMOERRORmalformed XML"),
        ([format_mission_init([70000] * 4)], "MALMOERROR.*must be a port"),
        (["hello"], "$"),
    ],
    ids=lambda value: value[-1][:30] if isinstance(value, list) else "",
)
def test_control_replies(lines, reply_pattern):
    with StandIn(0) as standin, socket.create_connection(standin.address):  # an idle connection
        replies = [exchange_line(standin.address, line) for line in lines]
    assert re.match(reply_pattern, replies[-1])


def test_the_command_listens_on_loopback_and_exits_on_sigterm():
    command = [
        sys.executable,
        "-m",
        "agent_server.cli",
        "standin",
        "--port",
        "0",
        "--malmo-version",
        "0.37.0",
    ]
    with subprocess.Popen([*command, "--busy", "1"], stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
            assert exchange_line(("127.0.0.1", port), "MALMO_REQUEST_CLIENT:0.37.0:20000:a") == "MALMOBUSY"
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("edit", "expected_reply"),
    [
        (("<ObservationFromHotBar/>", "<NoSuchHandler/>"), "MALMOOK"),
        (('mode="Survival"', 'mode="Spectator"'), "MALMOOK"),
        (('"0.36.0"', '"0.37.0"'), "MALMOOK"),
        ((">one<", ">other<"), "MALMOBUSY"),
    ],
    ids=["invalid", "unsupported", "wrong version", "another experiment"],
)
def test_a_rejected_mission_releases_only_its_own_reservation(edit, expected_reply):
    with StandIn(0) as standin:
        assert exchange_line(standin.address, "MALMO_REQUEST_CLIENT:0.36.0:600000:one") == "MALMOOK"
        assert exchange_line(standin.address, format_mission_init([0] * 4).replace(*edit)) != "MALMOOK"
        assert exchange_line(standin.address, "MALMO_REQUEST_CLIENT:0.36.0:20000:two") == expected_reply


def test_commands_from_another_host_are_rejected():
    with StandIn(0, lockstep=True) as standin, ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        assert (
            exchange_line(
                standin.address, format_mission_init([listener.getsockname()[1] for listener in listeners])
            )
            == "MALMOOK"
        )
        stream = stack.enter_context(stack.enter_context(listeners[0].accept()[0]).makefile("rb"))
        echo = next(message for message in read_messages(stream) if b"<ping" not in message).decode()
        port = int(re.search(r"<ClientCommandsPort>(\d+)<", echo)[1])
        with socket.create_connection(("127.0.0.1", port), 60, source_address=("127.0.0.3", 0)) as connection:
            assert connection.recv(1) == b""


def test_invalid_options_are_rejected():
    with pytest.raises(InputError, match="drop-frames must be from 0 to 1"):
        Faults(drop_frames=2)
    with pytest.raises(InputError, match="real time"):
        StandIn(0, lockstep=True, faults=Faults(black_frames=0.1))
    with pytest.raises(InputError, match="--late must be from 0 to 1, got 2"):
        StandIn(0, late=2)
    with StandIn(0) as standin, pytest.raises(InputError, match="cannot listen"):
        StandIn(standin.address.port)
