"""The layers of a flat world, as the simulator's blocks."""

from env_bridge.mission.appearance import STONES, WOODS
from env_bridge.mission.flat_world import Layer, parse_flat_world
from env_bridge.mission.names import BLOCKS
from env_bridge.sim.catalog import COLORS, Block, make_block

SCATTERED_FEATURES = ("decoration", "lake", "lava_lake", "dungeon")  # Malmo turns off villages and the like


def read_layers(generator_string: str) -> list[Block]:
    """One block per height from 0. Raises a ValueError that names an unsupported feature."""
    world = parse_flat_world(generator_string)
    for feature in world.features:
        if feature in SCATTERED_FEATURES:
            raise ValueError(f"the generated feature {feature!r}")
    return [_make_layer_block(layer) for layer in world.layers]


def _make_layer_block(layer: Layer) -> Block:
    name = layer.block
    if name not in BLOCKS:
        raise ValueError(f"a layer of the block ID {name}")
    variants = STONES if name == "stone" else WOODS if name in ("planks", "log", "leaves") else (None,)
    return make_block(name, variants[layer.data_value % len(variants)], COLORS[layer.data_value])
