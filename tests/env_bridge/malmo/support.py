"""Short missions and helpers for tests against the stand-in."""

import socket
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from env_bridge.backend import RESET, Ending
from env_bridge.malmo import MalmoBackend, Patience
from env_bridge.malmo.standin import StandIn
from env_bridge.mission import load_mission, parse_mission
from tests.env_bridge.mission.samples import WALKING, make_item_rewards, make_room_xml, make_subgoals_toml
from tests.routes import RIGHT

# Long enough for a loaded machine. A test shortens only the timeout that it expects to expire.
LONG_TIMEOUTS = Patience(connect=60, dial_back=60, tick=60, last_reward=60, longest_back_off=0.05)


ADD_ZOMBIE = ("</DrawingDecorator>", '<DrawEntity x="1" y="4" z="1" type="Zombie"/></DrawingDecorator>')


BEDROCK_ENCLOSURE = '<DrawCuboid x1="-1" y1="3" z1="-1" x2="5" y2="7" z2="9" type="bedrock"/>'


DISPENSER = (
    '<DrawContainer x="1" y="4" z="4" type="dispenser" face="EAST"><Object type="apple"/></DrawContainer>'
)


PLATE = '<DrawBlock x="2" y="4" z="4" type="stone_pressure_plate"/>'


MINING = WALKING.replace("</ModifierList>", "<command>attack</command></ModifierList>")


def make_short_mission(tick_count=40, ms_per_tick=10, edits=(), base_name="two-room"):
    mission = load_mission(base_name)
    xml = mission.xml_text
    default_edits = [
        ('timeLimitMs="100000"', f'timeLimitMs="{50 * tick_count}"'),
        ("<MsPerTick>50<", f"<MsPerTick>{ms_per_tick}<"),
        ("<Width>320<", "<Width>128<"),
        ("<Height>240<", "<Height>96<"),
    ]
    for old, new in [*default_edits, *edits]:
        assert old in xml
        xml = xml.replace(old, new)
    return parse_mission(xml, mission.toml_text, name="short")


def make_closed_room(draw="", tick_count=60, commands=WALKING):
    """A bedrock room with x from 0 to 4 and z from 0 to 8. The player starts at (2.5, 0.5) and faces +z."""
    timer = f'<ServerQuitFromTimeUp timeLimitMs="{50 * tick_count}"/>'
    video = "<VideoProducer><Width>32</Width><Height>24</Height></VideoProducer>"
    xml = make_room_xml(draw, make_item_rewards(apple=1) + video, timer=timer, commands=commands)
    xml = xml.replace("<DrawingDecorator>", f"<DrawingDecorator>{BEDROCK_ENCLOSURE}")
    return parse_mission(xml, make_subgoals_toml(apple='hold = "apple"'))


@contextmanager
def open_backend(mission, timeouts=None, **options):
    with StandIn(0, **options) as standin:
        backend = MalmoBackend(
            mission, str(standin.address), timeouts=replace(LONG_TIMEOUTS, **timeouts or {})
        )
        with closing(backend):
            yield backend, standin


@contextmanager
def reserve_closed_port():
    """A loopback address that refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


def step_backend(backend, action):
    return backend.step(np.array([action]))


def play_episode(backend, action=RIGHT):
    """The reports of one episode in which the same action is taken throughout."""
    reports = [step_backend(backend, RESET)]
    while reports[-1].ending[0] == Ending.NONE:
        reports.append(step_backend(backend, action))
    return reports
