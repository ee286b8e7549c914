import json

import pytest

from env_bridge.malmo.observations import parse_observation
from env_bridge.mission import load_mission
from env_bridge.sim import Game


def test_a_missing_key_raises_instead_of_giving_an_empty_inventory():
    game = Game(load_mission("two-room"))
    game.reset()
    observation = game.get_observation()
    assert parse_observation(json.dumps(observation), True).touched_blocks == {"air", "bedrock"}
    for prefix in ("InventorySlot", "XPos", "cairn_near"):
        incomplete = {key: value for key, value in observation.items() if not key.startswith(prefix)}
        with pytest.raises(ValueError, match=prefix):
            parse_observation(json.dumps(incomplete), True)


def test_a_listed_inventory_excludes_a_chest_in_view():
    stacks = [
        {"type": "log", "quantity": 2, "inventory": owner} for owner in ("inventory", "chest", "inventory")
    ]
    data = dict.fromkeys(("XPos", "YPos", "ZPos", "Yaw", "Pitch", "TotalTime"), 0) | {"inventory": stacks}
    assert parse_observation(json.dumps(data), False).inventory == {"log": 4}
