"""Small missions for tests."""

from env_bridge.mission import parse_mission

ROOM = """<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>Café</Summary></About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;4*7;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="-1" y1="4" z1="-1" x2="5" y2="6" z2="9" type="bedrock"/>
        <DrawCuboid x1="0" y1="4" z1="0" x2="4" y2="6" z2="8" type="air"/>
        {draw}
      </DrawingDecorator>
      {timer}
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart><Placement x="2.5" y="4" z="0.5"/>{inventory}</AgentStart>
    <AgentHandlers>
      {commands}
      {handlers}
    </AgentHandlers>
  </AgentSection>
</Mission>
"""
DRAW_LINE, HANDLERS_LINE = 10, 20

TIMER = '<ServerQuitFromTimeUp timeLimitMs="5000"/>'
WALKING = """<ContinuousMovementCommands><ModifierList type="allow-list">\
<command>move</command><command>turn</command></ModifierList></ContinuousMovementCommands>"""
FORWARD = 1

GOLD = '<DrawBlock x="2" y="4" z="8" type="gold_block"/>'
APPLE = '<DrawItem x="2" y="4" z="4" type="apple"/>'


def make_room_xml(draw="", handlers="", timer=TIMER, commands=WALKING, inventory=""):
    return ROOM.format(draw=draw, handlers=handlers, timer=timer, commands=commands, inventory=inventory)


def make_room_mission(draw="", handlers="", toml=None, **parts):
    return parse_mission(make_room_xml(draw, handlers, **parts), toml, name="room")


def _make_handler(handler, tag, entries):
    return f"<{handler}>{''.join(f'<{tag} {entry}/>' for entry in entries)}</{handler}>"


def make_touch_rewards(**rewards):
    entries = [f'type="{name}" reward="{reward}"' for name, reward in rewards.items()]
    return _make_handler("RewardForTouchingBlockType", "Block", entries)


def make_item_rewards(**rewards):
    entries = [f'type="{name}" reward="{reward}"' for name, reward in rewards.items()]
    return _make_handler("RewardForCollectingItem", "Item", entries)


def make_touch_quits(*blocks):
    return _make_handler("AgentQuitFromTouchingBlockType", "Block", [f'type="{names}"' for names in blocks])


def make_item_quits(*items):
    return _make_handler("AgentQuitFromCollectingItem", "Item", [f'type="{names}"' for names in items])


def make_marker_reward(z, tolerance=1, reward=1):
    entry = f'x="2.5" y="4" z="{z}" tolerance="{tolerance}" reward="{reward}"'
    return _make_handler("RewardForReachingPosition", "Marker", [entry])


def make_marker_quit(z, tolerance=1):
    return _make_handler(
        "AgentQuitFromReachingPosition", "Marker", [f'x="2.5" y="4" z="{z}" tolerance="{tolerance}"']
    )


def make_subgoals_toml(**tests):
    return "".join(f'[[subgoals]]\nname = "{name}"\n{test}\n' for name, test in tests.items())


WIN_AT_GOLD = make_touch_rewards(gold_block=1) + make_touch_quits("gold_block")
