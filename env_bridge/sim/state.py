"""The simulator's memory layout.

One GAME record holds an environment's whole state except its blocks, so a reset is a copy and compiled
functions pass a single pointer. Blocks are in `cells`, one flat array for the batch: each environment has a
table from (x, z) to the offset of a column of cells. Equal columns are shared and copied on write, so the
cost of a frame or a reset is independent of the world's size.
"""

from enum import IntEnum
from typing import Any

import numpy as np

Record = Any  # one row of a structured array, as compiled code sees it

WORLD_HEIGHT = 256
HAS_NARROW_BLOCK = WORLD_HEIGHT  # the index of a column's flag: nonzero if any of its blocks is narrow
COLUMN_SIZE = WORLD_HEIGHT + 1
FLAT_COLUMN = 0  # the offset of the generator's column, so a table of zeros is a flat world

# Bit fields of a cell: an index into `game.blocks`, a power or flow level, and oncePerBlock reward flags.
BLOCK_BITS = 0x3FF
LEVEL_SHIFT = 10
LEVEL_BITS = 0xF << LEVEL_SHIFT
REWARDED_SHIFT = 14

MAX_BLOCKS = 512
MAX_ITEM_TYPES = 256
MAX_ITEMS = 512
MAX_COMPONENTS = 1024
MAX_CONTAINER_STACKS = 256
MAX_RULES = 256
MAX_MATCHING_RULES = 63  # those that name a block or an item
MAX_PER_BLOCK_RULES = 16
MAX_UPDATES = 2048
MAX_CHANGED_COLUMNS = 4096
MAX_ACTIONS = 128
MAX_LAG = 6
QUEUE_SIZE = 16
SLOT_COUNT = 36
MAX_QUIT_HANDLERS = 8
MAX_COLLISION_BOXES = 5
COLLISION_UNITS = 32  # per block; small integers keep the record that a reset copies small

EYE_HEIGHT = 1.62

# Minecraft's order, in which `direction ^ 1` is the opposite.
DOWN, UP, NORTH, SOUTH, WEST, EAST = range(6)
DIRECTIONS = ("DOWN", "UP", "NORTH", "SOUTH", "WEST", "EAST")
DX = np.array([0, 0, 0, 0, -1, 1])
DY = np.array([-1, 1, 0, 0, 0, 0])
DZ = np.array([0, 0, -1, 1, 0, 0])


class Kind(IntEnum):
    """A block's behavior. Kinds from DUST on are redstone components."""

    AIR = 0
    PLAIN = 1
    WATER = 2
    LAVA = 3
    FIRE = 4
    CACTUS = 5
    MAGMA = 6
    WEB = 7
    LADDER = 8
    SOUL_SAND = 9
    SLIME = 10
    FALLING = 11
    PISTON_HEAD = 12
    DOOR_TOP = 13
    REDSTONE_BLOCK = 14
    DUST = 15
    TORCH = 16
    LEVER = 17
    BUTTON = 18
    PLATE = 19
    REPEATER = 20
    OBSERVER = 21
    PISTON = 22
    DISPENSER = 23
    DOOR = 24
    GATE = 25
    LAMP = 26


class Verb(IntEnum):
    """Command opcodes. Those before STEP are continuous, and index `game.keys`."""

    MOVE = 0
    STRAFE = 1
    TURN = 2
    PITCH = 3
    JUMP = 4
    CROUCH = 5
    ATTACK = 6
    USE = 7
    STEP = 8
    SIDESTEP = 9
    STEP_X = 10
    STEP_Z = 11
    QUARTER_TURN = 12
    LOOK = 13
    HIT = 14
    PLACE = 15
    SET_X = 16
    SET_Y = 17
    SET_Z = 18
    SET_YAW = 19
    SET_PITCH = 20
    HOTBAR = 21
    DISCARD = 22
    QUIT = 23


class Trigger(IntEnum):
    TOUCH = 0
    COLLECT = 1
    DISCARD = 2
    REACH = 3
    TIME = 4
    COMMANDS = 5
    QUIT_COMMAND = 6


class RepeatMode(IntEnum):
    ALWAYS = 0
    ONCE = 1
    PER_BLOCK = 2
    AFTER_COOLDOWN = 3


class Tool(IntEnum):
    NONE = 0
    PICKAXE = 1
    AXE = 2
    SHOVEL = 3
    SHEARS = 4
    SWORD = 5


def make_dtype(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


BLOCK = make_dtype(
    kind="u1",
    facing="u1",
    on="?",  # lit, pressed, open or extended
    solid="?",
    cube="?",
    narrow="?",  # its shape is not a single box that covers the cell's footprint
    opaque="?",
    conducts="?",
    movable="?",  # by a piston
    wooden="?",  # can be used by hand, or pressed by an item
    sticky="?",
    boxes="u1",
    support="i1",  # the direction of the supporting block, or -1
    speed_factors=("f4", len(Tool)),  # by kind of tool; 0 if it is no faster than a hand
    tier="i1",  # of the tool that harvests it, or -1 if a hand does
    toggled="i2",  # the same block with `on` reversed
    partner="i2",  # a piston's head, or a liquid's flowing form
    drop="i2",  # an index into `item_types`, or -1
    drop_count="i2",
    shears_drop="i2",  # the item that replaces `drop` when shears break it, or -1
    hardness="f4",  # negative if unbreakable
    slipperiness="f4",
    extra_height="f4",  # of the collision box above the drawn one, as for a fence
    rule_mask="i8",  # a bit for each rule that matches it
    watched_mask="i8",  # a bit for each of the mission's watched blocks
    box=("f4", (2, 6)),  # the low corner, then the high one
    collision_box_count="u1",
    collision_boxes=("i1", (MAX_COLLISION_BOXES, 6)),  # as `box`, in COLLISION_UNITS
    texture=("i4", 6),  # offsets into the atlas, by direction, with CULLED_BITS
)

ITEM_TYPE = make_dtype(
    rule_mask="i8",
    report_index="i2",  # its index in the mission's items, or -1
    placed_block="i2",  # an index into `blocks`, or 0 if it cannot be placed
    stack_size="i2",
    tool="u1",
    tier="i1",
    speed="f4",
    texture="i4",
)

BODY = make_dtype(
    **dict.fromkeys(("x", "y", "z", "vx", "vy", "vz", "half_width", "height"), "f8"),
    on_ground="?",
    hit_wall="?",
    resting="?",
    item="i2",
    count="i2",
    pickup_time="i4",  # the time from which it can be picked up
    expiry_time="i4",
)

COMPONENT = make_dtype(x="i4", y="i4", z="i4", due_time="i4", last_signal="i4")
UPDATE = make_dtype(x="i4", y="i4", z="i4", due_time="i4")
CONTAINER_STACK = make_dtype(x="i4", y="i4", z="i4", item="i2", count="i2")
SLOT = make_dtype(item="i2", count="i2")
# `quota_mask` has a bit for each rule that counts the command.
COMMAND = make_dtype(verb="u1", jump="?", due_time="i4", value="f8", quota_mask="i8")

RULE = make_dtype(
    trigger="u1",
    repeat="u1",
    handler="i1",  # which quit handler it belongs to, or -1 for a reward
    rewarded_bit="i4",
    limit="i4",  # a cooldown, a time limit or a quota
    count="i4",
    last_clock="i4",
    **dict.fromkeys(("reward", "x", "y", "z", "tolerance"), "f8"),
)

GAME = make_dtype(
    # The world
    **dict.fromkeys(("origin_x", "origin_z", "width", "depth", "table_offset"), "i8"),
    **dict.fromkeys(("private_offset", "private_stride", "changed_count", "time", "next_due_time"), "i8"),
    **dict.fromkeys(("min_x", "max_x", "min_z", "max_z", "max_y"), "i8"),  # the world is flat outside
    **dict.fromkeys(("item_count", "component_count", "container_stack_count", "update_count"), "i8"),
    redstone_dirty="?",
    overflow="?",
    world_rng_state="u8",
    # The mission
    **dict.fromkeys(("creative", "can_build", "auto_jump", "auto_fall", "by_cell", "has_player"), "?"),
    **dict.fromkeys(("turn_speed", "reach", "lag", "command_reward", "death_reward"), "f8"),
    **dict.fromkeys(("time_reward", "time_reward_step"), "f8"),
    time_reward_at_end="?",
    rule_count="i8",
    # The player
    player=BODY,
    **dict.fromkeys(("yaw", "pitch", "forward_input", "fall_distance", "life", "mining_progress"), "f8"),
    **dict.fromkeys(("air", "fire_ticks", "last_jump_time", "selected_slot", "mining_target"), "i8"),
    **dict.fromkeys(("next_jump_time", "next_attack_time", "next_break_time", "next_use_time"), "i8"),
    flying="?",
    attack_clicked="?",  # a click stays pending until the next tick, even if the key is released
    use_clicked="?",
    keys=("f8", int(Verb.STEP)),
    held_ticks=("i8", int(Verb.STEP)),  # ticks since each key changed
    slots=(SLOT, SLOT_COUNT),
    # The episode
    **dict.fromkeys(("clock", "touch_mask", "ending", "queue_start", "queue_end"), "i8"),
    quit_pending="?",  # a quit condition holds, so the remaining commands of this tick are dropped
    reward="f8",
    lag_rng_state="u8",
    fired_quit_rules=("i2", MAX_QUIT_HANDLERS),  # the rule that fired in each handler, or -1
    queue=(COMMAND, QUEUE_SIZE),
    # Tables
    action_length=("u1", MAX_ACTIONS),
    actions=(COMMAND, 2 * MAX_ACTIONS),
    rules=(RULE, MAX_RULES),
    blocks=(BLOCK, MAX_BLOCKS),
    item_types=(ITEM_TYPE, MAX_ITEM_TYPES),
    items=(BODY, MAX_ITEMS),
    components=(COMPONENT, MAX_COMPONENTS),
    container_stacks=(CONTAINER_STACK, MAX_CONTAINER_STACKS),
    updates=(UPDATE, MAX_UPDATES),
    changed_indices=("i4", MAX_CHANGED_COLUMNS),  # the table entries that point at a private column
)
