"""Small missions on a bedrock floor at y = 4, with the player in cell (0, 0) facing south."""

from env_bridge.mission import parse_mission
from env_bridge.sim import Game

TEMPLATE = """<Mission xmlns="http://ProjectMalmo.microsoft.com">
<ServerSection><ServerHandlers>
<FlatWorldGenerator generatorString="{layers}"/>
<DrawingDecorator>{drawing}</DrawingDecorator>{server}
</ServerHandlers></ServerSection>
<AgentSection mode="{mode}"><AgentStart>
<Placement x="{0}" y="{1}" z="{2}" yaw="{3}" pitch="{4}"/><Inventory>{inventory}</Inventory>
</AgentStart><AgentHandlers>{commands}{handlers}</AgentHandlers></AgentSection></Mission>"""
DEFAULTS = {
    "layers": "3;4*7;1;",
    "server": "",
    "mode": "Survival",
    "commands": "<ContinuousMovementCommands/>",
    "handlers": "",
}
DISCRETE = "<DiscreteMovementCommands/>"


def make_tag(name, /, *children, **attributes):
    text = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f"<{name} {text}>{''.join(children)}</{name}>"


def draw_block(name, x, y, z, **attributes):
    return make_tag("DrawBlock", type=name, x=x, y=y, z=z, **attributes)


def draw_item(name, x, y, z, **attributes):
    return make_tag("DrawItem", type=name, x=x, y=y, z=z, **attributes)


def draw_cuboid(name, low, high, shape="DrawCuboid", **attributes):
    corners = dict(zip(("x1", "y1", "z1", "x2", "y2", "z2"), (*low, *high), strict=True))
    return make_tag(shape, type=name, **corners, **attributes)


def draw_door(x, z, name="iron_door", face="SOUTH"):
    return draw_block(name, x, 4, z, variant="lower", face=face) + draw_block(
        name, x, 5, z, variant="upper", face=face
    )


def make_arena(*drawing, start=(0.5, 4, 0.5, 0, 0), holding=(), **overrides):
    inventory = "".join(make_tag("InventoryItem", slot=slot, type=name) for slot, name in enumerate(holding))
    xml = TEMPLATE.format(*start, drawing="".join(drawing), inventory=inventory, **(DEFAULTS | overrides))
    return parse_mission(xml, name="arena")


def start_game(*drawing, **overrides):
    game = Game(make_arena(*drawing, **overrides))
    game.reset()
    return game


def run_script(game, *steps):
    """A string is a command line, and an integer a tick count. Returns the reward of each tick."""
    rewards = []
    for step in steps:
        if isinstance(step, str):
            game.execute_command(step)
        else:
            rewards += [game.step_tick() for _ in range(step)]
    return rewards


def count_ticks_until(game, condition, max_ticks=1000):
    for tick in range(1, max_ticks):
        game.step_tick()
        if condition():
            return tick
    return None


def get_inventory(game):
    observation = game.get_observation()
    stacks = (
        (observation[f"InventorySlot_{slot}_item"], observation[f"InventorySlot_{slot}_size"])
        for slot in range(36)
    )
    return {name: size for name, size in stacks if size}
