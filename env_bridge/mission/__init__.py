"""Loading and validation of mission files."""

from env_bridge.mission.loader import list_built_in_missions, load_mission, parse_mission
from env_bridge.mission.mission import Mission

__all__ = ["Mission", "list_built_in_missions", "load_mission", "parse_mission"]
