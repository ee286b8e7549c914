"""Which faces of a block's boxes are not drawn.

A box has the thickness that collisions and ray casts need, while its cutout texture depicts one plane. On
any other face, that texture would show as fragments that are attached to nothing.
"""

from env_bridge.sim.catalog import AXIS_BY_DIRECTION, Block

_SHEET_FORMS = ("ladder", "hanging", "plant", "web", "fire")
_LINKED_FORMS = ("pane", "fence")


def is_face_culled(block: Block, box: tuple[float, ...], direction: int) -> bool:
    """`box` is one of the boxes of `block`, in sixteenths: the low corner, then the high one."""
    axis, sizes = AXIS_BY_DIRECTION[direction], [box[index + 3] - box[index] for index in range(3)]
    if block.properties.form in _SHEET_FORMS or block.name.endswith("rail"):
        return sizes[axis] > min(sizes)
    if block.properties.form in _LINKED_FORMS:
        # The end face of an arm is hidden by the connected neighbor.
        return bool(block.connections >> direction & 1) and sizes[axis] > min(sizes)
    return False
