"""Builds a simulated game from the XML that an agent sends, and reuses it while the world is unchanged."""

import copy
import functools

from lxml import etree

from env_bridge.malmo.geometry import Pose
from env_bridge.mission import Mission, load_mission, parse_mission
from env_bridge.mission.document import normalize_tree, read_number, read_point, serialize_with_namespace
from env_bridge.mission.mission import PLACEMENT_PATH
from env_bridge.sim import Game
from env_bridge.sim.build.support import compute_drawn_area
from env_bridge.utils.errors import InputError

_HANDLERS_PATH = "AgentSection/AgentHandlers"


class GameCache:
    """The public attributes describe the mission last given to `reset_game`."""

    game: Game
    video_size: tuple[int, int] | None
    tick_seconds: float
    accepts_quit: bool

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._cache_key: bytes | None = None

    def reset_game(self, mission_element: etree._Element) -> None:
        """Put `game` at the start of this mission. Raises InputError if the simulator does not support it."""
        root = copy.deepcopy(mission_element)
        normalize_tree(root)
        placement = root.find(PLACEMENT_PATH)
        start = None
        if placement is not None:
            start = (*read_point(placement), read_number(placement, "yaw"), read_number(placement, "pitch"))
        cache_key = _compute_cache_key(root)
        if cache_key != self._cache_key or (start and not self._is_in_drawn_area(start)):
            mission = _parse_without_added_handlers(root)
            self.game, self._cache_key = Game(mission, seed=self._seed), cache_key
            self.video_size = mission.video_size if _has_handler(root, "VideoProducer") else None
            self.tick_seconds = mission.ms_per_tick / 1000
            self.accepts_quit = _has_handler(root, "MissionQuitCommands")
            self._drawn_area = compute_drawn_area(mission)
            self.game.reset(start)
        else:
            force_reset = root.xpath("ServerSection/ServerHandlers/*[@forceReset='true' or @forceReset='1']")
            self.game.reset(start, reuse_world=not force_reset)

    def discard_world(self) -> None:
        """Make the next mission build a new world, as it does after a restart of Minecraft."""
        self._cache_key = None

    def _is_in_drawn_area(self, start: Pose) -> bool:
        west, east, north, south = self._drawn_area
        return west <= start[0] < east + 1 and north <= start[2] < south + 1


@functools.cache
def warm_up_simulator() -> None:
    """Compile or load the simulator's kernels, which can take longer than an agent's reply timeout."""
    game = Game(load_mission("two-room"))
    game.reset()
    game.step_tick()
    game.render_rgb(4, 2)


def _has_handler(root: etree._Element, tag: str) -> bool:
    return root.find(f"{_HANDLERS_PATH}/{tag}") is not None


def _compute_cache_key(root: etree._Element) -> bytes:
    """The XML without `forceReset` and the start pose, which change between episodes."""
    stripped = copy.deepcopy(root)
    etree.strip_attributes(stripped, "forceReset")
    for placement in stripped.iterfind(PLACEMENT_PATH):
        placement.attrib.clear()
    return etree.tostring(stripped)


def _parse_without_added_handlers(root: etree._Element) -> Mission:
    """The mission without the handlers that the loader adds for Cairn's own use."""
    if root.xpath(f"{_HANDLERS_PATH}/VideoProducer[@want_depth='true' or @want_depth='1']"):
        raise InputError("the stand-in renders no depth; remove want_depth from <VideoProducer>")
    mission = parse_mission(serialize_with_namespace(root), "subgoals = []")
    for handlers in mission.root.iterfind(_HANDLERS_PATH):
        handlers[:] = [handler for handler in handlers if _has_handler(root, handler.tag)]
    return mission
