"""The allowed children, attributes and text of each mission element, independent of Malmo's XSD files."""

from dataclasses import dataclass

from env_bridge.mission import names

COMMANDS = {  # in the order in which MarLO lists them
    "ContinuousMovementCommands": "jump move pitch strafe turn crouch attack use",
    "DiscreteMovementCommands": "move jumpmove strafe jumpstrafe turn movenorth moveeast movesouth movewest"
    " jumpnorth jumpeast jumpsouth jumpwest jump look attack use jumpuse",
}

CHOICES = {
    "block": names.BLOCKS,
    "item": names.INVENTORY_ITEMS,
    "container": names.CONTAINERS,
    "colour": names.COLORS,
    "face": names.FACES,
    "variant": names.VARIANTS,
    "flag": frozenset({"true", "false"}),
    "mode": frozenset({"Survival", "Creative", "Adventure", "Spectator"}),
    "weather": frozenset({"normal", "clear", "rain", "thunder"}),
    "behaviour": frozenset({"onceOnly", "oncePerBlock", "oncePerTimeSpan", "constant"}),
    "density": frozenset({"PER_TICK", "PER_TICK_ACCUMULATED", "MISSION_END"}),
    "list": frozenset({"allow-list", "deny-list"}),
    "continuous_command": frozenset(COMMANDS["ContinuousMovementCommands"].split()),
    "discrete_command": frozenset(COMMANDS["DiscreteMovementCommands"].split()),
}

GENERATORS = ("FlatWorldGenerator", "DefaultWorldGenerator", "FileWorldGenerator", "BiomeGenerator")

_CELL = "x:int! y:int! z:int!"
_CORNERS = "x1:int! y1:int! z1:int! x2:int! y2:int! z2:int!"
_POINT = "x:number! y:number! z:number!"
_APPEARANCE = "variant:variant colour:colour face:face"
_STACK = "type:item! variant:variant colour:colour quantity:int"
_FILTER = "variant:variant+ colour:colour+"
_REWARD = "reward:number! distribution:text"
_SLOTS = "InventoryObject* InventoryItem* InventoryBlock*"

# `Child` may appear once, `Child!` must, and `Child*` may repeat. `name:kind` is an attribute, which `!`
# requires and `+` makes a list. `=kind` is the element's text. A key may name the parents it applies under.
# An element without an entry is read only by Minecraft, and is passed through unvalidated.
_GRAMMAR = {
    "Mission": "About ModSettings ServerSection! AgentSection! SchemaVersion:text",
    "About": "Summary Description",
    "ModSettings": "MsPerTick PrioritiseOffscreenRendering",
    "MsPerTick": "=count",
    "PrioritiseOffscreenRendering": "=flag",
    "ServerSection": "ServerInitialConditions ServerHandlers! HumanInteraction",
    "ServerInitialConditions": "Time Weather AllowSpawning AllowedMobs",
    "Time": "StartTime AllowPassageOfTime",
    "StartTime": "=int",
    "AllowPassageOfTime": "=flag",
    "Weather": "=weather",
    "AllowSpawning": "=flag",
    "ServerHandlers": f"""{" ".join(GENERATORS)} DrawingDecorator* AnimationDecorator* MazeDecorator*
        ClassroomDecorator* SnakeDecorator* MovingTargetDecorator* BuildBattleDecorator* NavigationDecorator*
        ServerQuitFromTimeUp* ServerQuitWhenAnyAgentFinishes*""",
    "FlatWorldGenerator": "generatorString:text forceReset:flag seed:text destroyAfterUse:flag",
    "DrawingDecorator": """DrawBlock* DrawCuboid* DrawLine* DrawSphere* DrawItem* DrawContainer* DrawSign*
        DrawEntity*""",
    "DrawBlock": f"{_CELL} type:block! {_APPEARANCE}",
    "DrawCuboid": f"{_CORNERS} type:block! {_APPEARANCE}",
    "DrawLine": f"{_CORNERS} type:block! {_APPEARANCE} steptype:block",
    "DrawSphere": f"{_CELL} radius:int! type:block! {_APPEARANCE}",
    "DrawItem": f"{_CELL} type:item! {_APPEARANCE}",
    "DrawContainer": f"Object* {_CELL} type:container! {_APPEARANCE}",
    "DrawSign": f"{_CELL} type:block! {_APPEARANCE} line1:text line2:text line3:text line4:text rotation:int",
    "Object": _STACK,
    "ServerQuitFromTimeUp": "timeLimitMs:number! description:text",
    "ServerQuitWhenAnyAgentFinishes": "description:text",
    "AgentSection": "Name AgentStart AgentHandlers! mode:mode",
    "AgentStart": "Placement Inventory EnderBoxInventory",
    "Placement": f"{_POINT} yaw:number pitch:number",
    "Inventory": _SLOTS,
    "EnderBoxInventory": _SLOTS,
    "InventoryObject": f"slot:int! {_STACK}",
    "InventoryItem": f"slot:int! {_STACK}",
    "InventoryBlock": f"slot:int! {_STACK}",
    "AgentHandlers": """VideoProducer DepthProducer LuminanceProducer ColourMapProducer
        ObservationFromChat ObservationFromCompass ObservationFromDiscreteCell ObservationFromDistance
        ObservationFromFullInventory ObservationFromFullStats ObservationFromGrid ObservationFromHotBar
        ObservationFromHuman ObservationFromNearbyEntities ObservationFromRay ObservationFromRecentCommands
        ObservationFromSubgoalPositionList ObservationFromSystem ObservationFromTurnScheduler
        AbsoluteMovementCommands ChatCommands ContinuousMovementCommands DiscreteMovementCommands
        HumanLevelCommands InventoryCommands MissionQuitCommands NearbyCraftCommands NearbySmeltCommands
        PlaceCommands SimpleCraftCommands TurnBasedCommands
        RewardForCatchingMob RewardForCollectingItem RewardForCraftingItem RewardForDamagingEntity
        RewardForDiscardingItem RewardForDistanceTraveledToCompassTarget RewardForMissionEnd
        RewardForPossessingItem RewardForReachingPosition RewardForSendingCommand
        RewardForSendingMatchingChatMessage RewardForSmeltingItem RewardForStructureCopying RewardForTimeTaken
        RewardForTouchingBlockType
        AgentQuitFromCatchingMob AgentQuitFromCollectingItem AgentQuitFromCraftingItem
        AgentQuitFromPossessingItem AgentQuitFromReachingCommandQuota AgentQuitFromReachingPosition
        AgentQuitFromSmeltingItem AgentQuitFromTimeUp AgentQuitFromTouchingBlockType""",
    "VideoProducer": "Width! Height! DepthScaling want_depth:flag viewpoint:int",
    "Width": "=count",
    "Height": "=count",
    "ObservationFromFullInventory": "flat:flag",
    "ObservationFromGrid": "Grid*",
    "Grid": "min! max! name:text! absoluteCoords:flag",
    "min": _POINT,
    "max": _POINT,
    "ObservationFromDistance": "Marker*",
    "ObservationFromDistance/Marker": f"{_POINT} name:text!",
    "ObservationFromNearbyEntities": "Range*",
    "Range": "name:text! xrange:number! yrange:number! zrange:number! update_frequency:int",
    "ContinuousMovementCommands": "ModifierList turnSpeedDegs:number",
    "DiscreteMovementCommands": "ModifierList autoFall:flag autoJump:flag",
    "TurnBasedCommands": """AbsoluteMovementCommands ChatCommands DiscreteMovementCommands InventoryCommands
        MissionQuitCommands SimpleCraftCommands requestedPosition:int""",
    "ModifierList": "command* type:list",
    "ContinuousMovementCommands/ModifierList/command": "=continuous_command",
    "DiscreteMovementCommands/ModifierList/command": "=discrete_command",
    "RewardForTouchingBlockType": "Block* dimension:int",
    "RewardForTouchingBlockType/Block": f"""type:block+! {_FILTER} {_REWARD} behaviour:behaviour
        cooldownInMs:number""",
    "RewardForCollectingItem": "Item* dimension:int Sparse:flag",
    "RewardForDiscardingItem": "Item* dimension:int",
    "Item": f"type:item+! {_FILTER} {_REWARD} amount:int",
    "RewardForReachingPosition": "Marker* dimension:int",
    "RewardForReachingPosition/Marker": f"{_POINT} {_REWARD} tolerance:number! oneshot:flag",
    "RewardForSendingCommand": "reward:number distribution:text dimension:int",
    "RewardForMissionEnd": "Reward* rewardForDeath:number rewardForDeathDistribution:text dimension:int",
    "Reward": f"{_REWARD} description:text!",
    "RewardForTimeTaken": """initialReward:number! delta:number! density:density! rewardDistribution:text
        dimension:int""",
    "RewardForCatchingMob": "Mob* dimension:int",
    "RewardForCatchingMob/Mob": f"type:text! {_REWARD} description:text global:flag oneshot:flag",
    "AgentQuitFromTimeUp": "timeLimitMs:number! description:text",
    "AgentQuitFromTouchingBlockType": "Block*",
    "AgentQuitFromTouchingBlockType/Block": f"type:block+! {_FILTER} description:text",
    "AgentQuitFromCollectingItem": "Item*",
    "AgentQuitFromCollectingItem/Item": f"type:item+! {_FILTER} description:text amount:int",
    "AgentQuitFromReachingPosition": "Marker*",
    "AgentQuitFromReachingPosition/Marker": f"{_POINT} tolerance:number description:text",
    "AgentQuitFromReachingCommandQuota": "Quota* total:int description:text",
    "Quota": "commands:text! quota:int! description:text",
}


@dataclass(frozen=True)
class ElementRule:
    children: tuple[str, ...]
    repeatable: frozenset[str]
    attributes: dict[str, str]  # attribute name to value kind
    required: tuple[str, ...]  # children and attributes
    text: str | None  # the value kind of the element's text


def _parse_rule(entry: str) -> ElementRule:
    tokens = entry.split()
    attributes = dict(token.rstrip("!").split(":") for token in tokens if ":" in token)
    return ElementRule(
        children=tuple(token.rstrip("!*") for token in tokens if ":" not in token and token[0] != "="),
        repeatable=frozenset(token[:-1] for token in tokens if token.endswith("*")),
        attributes=attributes,
        required=tuple(token[:-1].partition(":")[0] for token in tokens if token.endswith("!")),
        text=next((token[1:] for token in tokens if token[0] == "="), None),
    )


RULES = {path: _parse_rule(entry) for path, entry in _GRAMMAR.items()}


def find_rule(path: tuple[str, ...]) -> ElementRule | None:
    for length in (3, 2, 1):
        if rule := RULES.get("/".join(path[-length:])):
            return rule
    return None
