"""The shape and physical behavior of each block form."""

from dataclasses import dataclass, replace

from env_bridge.sim.catalog import AXIS_BY_DIRECTION, Block
from env_bridge.sim.state import DOWN, EAST, NORTH, SOUTH, UP, WEST, Kind

Box = tuple[float, ...]  # in sixteenths: the low corner, then the high one

FULL_BOX = (0, 0, 0, 16, 16, 16)
CROSSED_PLANES = ((7.9, 0, 1, 8.1, 16, 15), (1, 0, 7.9, 15, 16, 8.1))
BEHIND = -2  # a support direction: opposite to the block's facing
_HINGE = {SOUTH: EAST, NORTH: WEST, EAST: NORTH, WEST: SOUTH}


@dataclass(frozen=True)
class Form:
    kind: Kind = Kind.PLAIN
    boxes: tuple[Box, ...] = (FULL_BOX,)
    solid: bool = True
    opaque: bool = True
    conducts: bool = False
    movable: bool = True
    support: int = -1
    slipperiness: float = 0.6
    extra_height: float = 0.0


def _make_floor_boxes(height: float, inset: float = 0) -> tuple[Box, ...]:
    return ((inset, 0, inset, 16 - inset, height, 16 - inset),)


_CUBE = Form(conducts=True)
_NON_SOLID = Form(solid=False, movable=False, support=DOWN)
_PLANT = replace(_NON_SOLID, boxes=CROSSED_PLANES, opaque=False)
_ATTACHED = replace(_NON_SOLID, support=BEHIND)

FORMS = {
    "air": Form(Kind.AIR, (), solid=False, opaque=False, movable=False),
    "cube": _CUBE,
    "fixed": replace(_CUBE, movable=False),
    "insulator": Form(),
    "glass": Form(opaque=False),
    "ice": Form(opaque=False, slipperiness=0.98),
    "packed_ice": replace(_CUBE, slipperiness=0.98),
    "slime": replace(_CUBE, kind=Kind.SLIME, slipperiness=0.8),
    "falling": replace(_CUBE, kind=Kind.FALLING),
    "magma": replace(_CUBE, kind=Kind.MAGMA),
    "soul_sand": Form(Kind.SOUL_SAND, _make_floor_boxes(14)),
    "cactus": Form(Kind.CACTUS, _make_floor_boxes(15, 1), movable=False, support=DOWN),
    "low": Form(boxes=_make_floor_boxes(15)),
    "chest": Form(boxes=_make_floor_boxes(14, 1), movable=False),
    "small": Form(boxes=_make_floor_boxes(7, 4), movable=False),
    "carpet": Form(boxes=_make_floor_boxes(1), support=DOWN),
    "tile": Form(boxes=_make_floor_boxes(2), movable=False, support=DOWN),
    "pad": Form(boxes=_make_floor_boxes(1.5, 1), opaque=False, movable=False),
    "cover": replace(_NON_SOLID, boxes=_make_floor_boxes(1), opaque=False),
    "slab": Form(),
    "stairs": Form(),
    "wall": Form(extra_height=0.5),
    "fence": Form(opaque=False, extra_height=0.5),
    "pane": Form(opaque=False),
    "plant": _PLANT,
    "web": replace(_PLANT, kind=Kind.WEB, support=-1),
    "fire": replace(_PLANT, kind=Kind.FIRE),
    "torch": _ATTACHED,
    "hanging": replace(_ATTACHED, opaque=False),
    "ladder": replace(_ATTACHED, kind=Kind.LADDER, solid=True, opaque=False),
    "water": Form(Kind.WATER, solid=False, opaque=False, movable=False),
    "lava": Form(Kind.LAVA, solid=False, movable=False),
    "power": Form(Kind.REDSTONE_BLOCK),
    "dust": replace(_NON_SOLID, kind=Kind.DUST, boxes=_make_floor_boxes(0.25), opaque=False),
    "inverter": replace(_ATTACHED, kind=Kind.TORCH),
    "lever": replace(_ATTACHED, kind=Kind.LEVER),
    "button": replace(_ATTACHED, kind=Kind.BUTTON),
    "plate": replace(_NON_SOLID, kind=Kind.PLATE),
    "repeater": Form(Kind.REPEATER, _make_floor_boxes(2), movable=False, support=DOWN),
    "observer": Form(Kind.OBSERVER),
    "piston": Form(Kind.PISTON),
    "head": Form(Kind.PISTON_HEAD, movable=False, support=BEHIND),
    "dispenser": replace(_CUBE, kind=Kind.DISPENSER, movable=False),
    "door": Form(Kind.DOOR, opaque=False, movable=False, support=DOWN),
    "gate": Form(Kind.GATE, opaque=False, extra_height=0.5),
    "trapdoor": Form(Kind.GATE, opaque=False),
    "lamp": replace(_CUBE, kind=Kind.LAMP),
}
# Blocks whose shape differs from that of their form, in any state.
_FIXED_SHAPES: dict[str, tuple[Box, ...]] = {
    "bed": _make_floor_boxes(9),
    "brewing_stand": (*_make_floor_boxes(2), *_make_floor_boxes(14, 7)),
    "cake": _make_floor_boxes(8, 1),
    "cauldron": (FULL_BOX,),
    "chorus_flower": (FULL_BOX,),
    "chorus_plant": ((3, 3, 3, 13, 13, 13),),
    "daylight_detector": _make_floor_boxes(6),
    "daylight_detector_inverted": _make_floor_boxes(6),
    "dragon_egg": _make_floor_boxes(16, 1),
    "enchanting_table": _make_floor_boxes(12),
    "end_portal_frame": _make_floor_boxes(13),
    "flower_pot": _make_floor_boxes(6, 5),
}
CONNECTING_FORMS = {"wall": 8, "fence": 4, "pane": 2}  # form to thickness, in sixteenths


def get_form(block: Block) -> Form:
    name = block.properties.form
    form = Form() if block.name == "end_rod" else FORMS[name]
    return replace(
        form,
        kind=Kind.DOOR_TOP if name == "door" and block.upper else form.kind,
        boxes=_get_named_boxes(block) or _get_state_boxes(block) or form.boxes,
        solid=form.solid and not (name == "gate" and block.on) and block.name != "vine",
        movable=form.movable and block.properties.hardness >= 0 and not (name == "piston" and block.on),
        support=block.facing ^ 1 if form.support == BEHIND else form.support,
    )


def get_collision_boxes(block: Block) -> tuple[Box, ...]:
    """The boxes that stop a body. They differ from `Form.boxes` where two drawn boxes do not suffice."""
    form = get_form(block)
    if not form.solid:
        return ()
    if block.name == "cauldron":
        return *_make_floor_boxes(5), *(_make_face_box(side, 2) for side in (NORTH, SOUTH, WEST, EAST))
    if block.properties.form == "stairs":
        return _get_stair_boxes(block)
    if block.properties.form == "wall":
        if block.connections == 1 << NORTH | 1 << SOUTH:
            return ((5, 0, 0, 11, 16, 16),)
        if block.connections == 1 << WEST | 1 << EAST:
            return ((0, 0, 5, 16, 16, 11),)
        bounds = list(zip(*form.boxes, strict=True))
        return ((*map(min, bounds[:3]), *map(max, bounds[3:])),)
    return form.boxes


def _make_face_box(side: int, depth: float, width: float = 16) -> Box:
    """A box centered on face `side` of the cell, extending `depth` inward."""
    low, high = [8 - width / 2] * 3, [8 + width / 2] * 3
    low[AXIS_BY_DIRECTION[side]], high[AXIS_BY_DIRECTION[side]] = (16 - depth, 16) if side % 2 else (0, depth)
    return (*low, *high)


def _intersect_boxes(first: Box, second: Box) -> Box:
    bounds = list(zip(first, second, strict=True))
    return (*map(max, bounds[:3]), *map(min, bounds[3:]))


def _get_stair_boxes(block: Block) -> tuple[Box, ...]:
    """The slab and the steps. At a corner, `connections` has the facing of the adjoining stairs.

    At an outer corner it also has `block.facing`, the side on which they adjoin.
    """
    half = UP if block.upper else DOWN
    sides = [block.facing]
    sides += [side for side in range(NORTH, 6) if block.connections >> side & 1 and side != block.facing]
    steps = [_intersect_boxes(_make_face_box(half ^ 1, 8), _make_face_box(side, 8)) for side in sides]
    if block.connections >> block.facing & 1:
        steps = [_intersect_boxes(*steps)]
    return _make_face_box(half, 8), *steps


def _get_named_boxes(block: Block) -> tuple[Box, ...]:
    """The boxes of a block whose shape differs from that of its form, else ()."""
    match block.name:
        case "anvil":
            return ((0, 0, 2, 16, 16, 14) if block.facing >= WEST else (2, 0, 0, 14, 16, 16),)
        case "cocoa":
            x0, _, z0, x1, _, z1 = _make_face_box(max(block.facing, NORTH), 5, 4)
            return (_intersect_boxes((x0, 7, z0, x1, 12, z1), (1, 0, 1, 15, 16, 15)),)
        case "end_rod":
            return (_make_face_box(block.facing, 16, 4),)
        case "skull":
            return (_make_face_box(block.facing ^ 1 if block.facing >= NORTH else DOWN, 8, 8),)
    return _FIXED_SHAPES.get(block.name, ())


def _get_state_boxes(block: Block) -> tuple[Box, ...]:
    """The boxes of the forms whose shape depends on their state."""
    front, back, half = block.facing, block.facing ^ 1, UP if block.upper else DOWN
    match block.properties.form:
        case "slab":
            return (_make_face_box(half, 8),)
        case "stairs":
            return _get_stair_boxes(block)[:2]
        case "door":
            return (_make_face_box(_HINGE[front] if block.on else back, 3),)
        case "trapdoor":
            return (_make_face_box(back if block.on else half, 3),)
        case "gate" if block.on:
            return _make_face_box(_HINGE[front], 2), _make_face_box(_HINGE[back], 2)
        case "gate":
            return ((0, 0, 6, 16, 16, 10) if front < WEST else (6, 0, 0, 10, 16, 16),)
        case "ladder" | "hanging":
            return (_make_face_box(back, 3 if block.name == "ladder" else 1),)
        case "torch" | "inverter":
            x0, _, z0, x1, _, z1 = _make_face_box(back, 2, 2)
            return ((x0, 0 if back == DOWN else 3, z0, x1, 11, z1),)
        case "lever":
            return _make_face_box(back, 3, 6), _make_face_box(back, 6 if block.on else 10, 2)
        case "button":
            return (_make_face_box(back, 1 if block.on else 2, 5),)
        case "plate":
            return _make_floor_boxes(0.5 if block.on else 1, 1)
        case "piston" if block.on:
            return (_make_face_box(back, 12),)
        case "head":
            return _make_face_box(front, 4), _make_face_box(back, 12, 4)
        case "water" | "lava" if block.on:
            return _make_floor_boxes(7)
        case name if name in CONNECTING_FORMS:
            low, high = 8 - CONNECTING_FORMS[name] / 2, 8 + CONNECTING_FORMS[name] / 2
            north, south, west, east = (block.connections >> side & 1 for side in (NORTH, SOUTH, WEST, EAST))
            along_x = (0 if west else low, 0, low, 16 if east else high, 16, high)
            along_z = (low, 0, 0 if north else low, high, 16, 16 if south else high)
            if (north or south) and (west or east):
                return along_x, along_z
            return (along_z if north or south else along_x,)
    return ()
