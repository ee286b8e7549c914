"""MissionSpec: a mission's XML, with the getters and setters that MarLO calls."""

from functools import partialmethod

from lxml import etree

from env_bridge.malmo.xml_tree import add_child, parse_xml, qualify_path


class MissionSpec:
    """Edits apply to the first agent, as in Malmo. Only the mod validates the XML against the schema."""

    def __init__(self, xml: str | bytes, validate: bool = True) -> None:
        try:
            self.root = parse_xml(xml)
        except ValueError as error:
            raise RuntimeError(str(error)) from error
        if self.root.tag != qualify_path("Mission"):
            raise RuntimeError(f"the root element must be {qualify_path('Mission')}, got {self.root.tag}")

    def __str__(self) -> str:
        return "MissionSpec:\n" + self.getAsXML(True)

    def getAsXML(self, prettyPrint: bool) -> str:
        return etree.tostring(self.root, pretty_print=prettyPrint).decode()

    def getSummary(self) -> str:
        return self.root.findtext(qualify_path("About/Summary")) or ""

    def getNumberOfAgents(self) -> int:
        return len(self.root.findall(qualify_path("AgentSection")))

    def isVideoRequested(self, role: int) -> bool:
        return self._get_agent_section(role).find(qualify_path("AgentHandlers/VideoProducer")) is not None

    def getVideoWidth(self, role: int) -> int:
        return int(self._get_video_producer(role).findtext(qualify_path("Width")) or 0)

    def getVideoHeight(self, role: int) -> int:
        return int(self._get_video_producer(role).findtext(qualify_path("Height")) or 0)

    def getVideoChannels(self, role: int) -> int:
        return 4 if self._get_video_producer(role).get("want_depth") in ("true", "1") else 3

    def requestVideo(self, width: int, height: int) -> None:
        video = self._ensure_handler("VideoProducer")
        _ensure_child(video, "Width").text = str(width)
        _ensure_child(video, "Height").text = str(height)

    def requestVideoWithDepth(self, width: int, height: int) -> None:
        self.requestVideo(width, height)
        self._get_video_producer(0).set("want_depth", "true")

    def forceWorldReset(self) -> None:
        self._get_world_generator().set("forceReset", "true")

    def setWorldSeed(self, seed: str) -> None:
        self._get_world_generator().set("seed", seed)

    def setModeToCreative(self) -> None:
        self._get_agent_section(0).set("mode", "Creative")

    def setModeToSpectator(self) -> None:
        self._get_agent_section(0).set("mode", "Spectator")

    def observeGrid(self, x1: int, y1: int, z1: int, x2: int, y2: int, z2: int, name: str) -> None:
        grid = add_child(self._ensure_handler("ObservationFromGrid"), "Grid", name=name)
        add_child(grid, "min", x=x1, y=y1, z=z1)
        add_child(grid, "max", x=x2, y=y2, z=z2)

    def observeDistance(self, x: float, y: float, z: float, name: str) -> None:
        add_child(self._ensure_handler("ObservationFromDistance"), "Marker", name=name, x=x, y=y, z=z)

    def _get_agent_section(self, role: int) -> etree._Element:
        return self.root.findall(qualify_path("AgentSection"))[role]

    def _get_video_producer(self, role: int) -> etree._Element:
        video = self._get_agent_section(role).find(qualify_path("AgentHandlers/VideoProducer"))
        if video is None:
            raise RuntimeError(f"the mission has no <VideoProducer> for role {role}")
        return video

    def _get_world_generator(self) -> etree._Element:
        return _ensure_child(_ensure_child(self.root, "ServerSection"), "ServerHandlers")[0]

    def _ensure_handler(self, tag: str) -> etree._Element:
        return _ensure_child(_ensure_child(self._get_agent_section(0), "AgentHandlers"), tag)

    def _allow_all_commands(self, tag: str) -> None:
        handler = self._ensure_handler(tag)
        del handler[:]

    def _allow_command(self, tag: str, verb: str) -> None:
        modifiers = _ensure_child(self._ensure_handler(tag), "ModifierList")
        if modifiers.get("type") != "allow-list":
            del modifiers[:]
            modifiers.set("type", "allow-list")
        if verb not in [command.text for command in modifiers]:
            add_child(modifiers, "command", verb)

    observeRecentCommands = partialmethod(_ensure_handler, "ObservationFromRecentCommands")
    observeHotBar = partialmethod(_ensure_handler, "ObservationFromHotBar")
    observeFullInventory = partialmethod(_ensure_handler, "ObservationFromFullInventory")
    observeChat = partialmethod(_ensure_handler, "ObservationFromChat")
    allowAllContinuousMovementCommands = partialmethod(_allow_all_commands, "ContinuousMovementCommands")
    allowAllDiscreteMovementCommands = partialmethod(_allow_all_commands, "DiscreteMovementCommands")
    allowAllAbsoluteMovementCommands = partialmethod(_allow_all_commands, "AbsoluteMovementCommands")
    allowContinuousMovementCommand = partialmethod(_allow_command, "ContinuousMovementCommands")
    allowDiscreteMovementCommand = partialmethod(_allow_command, "DiscreteMovementCommands")
    allowAbsoluteMovementCommand = partialmethod(_allow_command, "AbsoluteMovementCommands")


def _ensure_child(parent: etree._Element, tag: str) -> etree._Element:
    child = parent.find(qualify_path(tag))
    return add_child(parent, tag) if child is None else child
