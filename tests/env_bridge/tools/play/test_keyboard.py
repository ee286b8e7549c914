import numpy as np
import pytest

from env_bridge.mission import load_mission
from env_bridge.task import build_task_spec
from env_bridge.tools.play.keyboard import Keyboard
from tests.env_bridge.mission.samples import make_room_mission


def select_commands(keyboard, spec, tick_count):
    return [spec.actions[keyboard.select_action()] for _ in range(tick_count)]


def test_the_latched_commands_follow_the_pressed_keys():
    spec = build_task_spec(load_mission("two-room"), "sim")
    keyboard, rng = Keyboard(spec), np.random.default_rng(0)
    key_verbs = {"w": "move", "right": "turn", "f": "attack"}
    pressed_keys, verb_values = set(), dict.fromkeys(key_verbs.values(), "0")
    for key in rng.choice(list(key_verbs), 200):
        (keyboard.release_key if key in pressed_keys else keyboard.press_key)(key)
        pressed_keys ^= {key}
        for action in select_commands(keyboard, spec, 3):
            verb_values.update(line.split() for line in action.split("\n"))
        assert verb_values == {verb: "1" if key in pressed_keys else "0" for key, verb in key_verbs.items()}


def test_a_discrete_key_moves_once_and_every_command_has_a_key():
    spec = build_task_spec(make_room_mission(commands="<DiscreteMovementCommands/>"), "sim")
    keyboard = Keyboard(spec)
    keyboard.press_key("w")
    assert select_commands(keyboard, spec, 2) == ["move 1", spec.actions[0]]
    assert set(keyboard.bindings.values()) == set(spec.actions[1:])


@pytest.mark.parametrize(("key", "click"), [("e", "use 1"), ("f", "attack 1")])
def test_a_held_key_clicks_once(key, click):
    spec = build_task_spec(make_room_mission(commands="<ContinuousMovementCommands/>"), "sim")
    keyboard = Keyboard(spec)
    keyboard.press_key(key)
    sent_commands = select_commands(keyboard, spec, 5)
    keyboard.press_key("w")
    keyboard.press_key(key)  # the operating system's key repeat
    assert select_commands(keyboard, spec, 5) == ["move 1"] * 5
    keyboard.release_key("w")
    sent_commands += select_commands(keyboard, spec, 5)
    assert sent_commands == [click] + [spec.actions[0]] * 9
