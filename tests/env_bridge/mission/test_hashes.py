"""Stored runs and policies name their mission by its hash."""

from env_bridge.mission import load_mission

RELEASED_HASHES = {
    "f-rooms": "66989f73a3c9c9e5",
    "four-rooms": "e53d75c79d706d65",
    "two-room": "0a5242356083b3c6",
    "two-room-random": "25a3c9b290e0753a",
    "vault": "f521661bf1b2190d",
}


def test_built_in_missions_keep_their_released_hashes():
    assert {name: load_mission(name).hash for name in RELEASED_HASHES} == RELEASED_HASHES
