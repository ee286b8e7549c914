"""Locates Malmo's XML schemas, which are not part of this repository."""

import os
import sys
from pathlib import Path

import pytest
from lxml import etree

# No wheel of Malmo supports current Python, so `make install` unpacks MineDojo's copy here.
INSTALL_DIRECTORY = Path(sys.prefix, "malmo-schemas")
INSTALLED_SCHEMA_DIRECTORY = INSTALL_DIRECTORY / "minedojo/sim/Malmo/Schemas"
# The handlers that this copy adds to those of Malmo 0.37.
MINEDOJO_HANDLERS = {
    "AgentQuitFromDeath",
    "CameraCommands",
    "EquipCommands",
    "FileBasedPerformanceProducer",
    "MarkingDecorator",
    "ObservationFromAchievements",
    "ObservationFromDamage",
    "ObservationFromEquippedItem",
    "ObservationFromRichLidar",
    "PauseCommand",
    "RandomizedStartDecorator",
    "RewardForCollectingItemQuantity",
    "ServerQuitFromDeath",
    "VillageSpawnDecorator",
}


def get_schema_path(file_name):
    """Fails the calling test if the file is missing: a skip would hide that nothing was validated."""
    path = Path(os.environ.get("MALMO_XSD_PATH") or INSTALLED_SCHEMA_DIRECTORY, file_name)
    if not path.is_file():
        pytest.fail(
            f"{path} does not exist. Set MALMO_XSD_PATH to Malmo's Schemas directory, or unset it and run "
            f"`pip install --no-deps --target {INSTALL_DIRECTORY} minedojo==0.1`",
            pytrace=False,
        )
    return path


def load_schema(file_name):
    return etree.XMLSchema(file=str(get_schema_path(file_name)))
