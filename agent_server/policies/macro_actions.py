"""The macro-actions that a policy selects from, and the mission's actions that execute them."""

from collections.abc import Sequence
from dataclasses import dataclass

from env_bridge.mission.actions import UNSTOPPED_VERBS, WAIT
from env_bridge.ticks import TaskSpec

Keys = dict[str, str]  # the value of each latched verb, in the order of the presses

NO_OP = 0

MOVEMENT_KEY_SETS: tuple[Keys, ...] = (
    {},
    {"move": "1"},
    {"move": "-1"},
    {"turn": "1"},
    {"turn": "-1"},
    {"move": "1", "turn": "1"},
    {"move": "1", "turn": "-1"},
)
EXTRA_KEY_SETS = ({"move": "1"}, {"move": "1", "jump": "1"}, {"use": "1"}, {"move": "1", "use": "1"})

# Transient values in `Keys`.
JUST_PRESSED = "pressed"  # `jump` was pressed on the previous tick
CLICKED = "clicked"  # `use` was pressed and released during the current decision


@dataclass(frozen=True)
class MacroAction:
    """Keys to hold for the whole decision, or one action to send on its first tick."""

    keys: Keys
    action: int | None = None
    stop_action: int | None = None  # sent on the last tick, to end a continuous `action`

    def get_commands(self, spec: TaskSpec) -> list[str]:
        if self.action:
            return spec.actions[self.action].splitlines()
        return [f"{verb} {value}" for verb, value in self.keys.items()]


class MacroActionSet(Sequence[MacroAction]):
    """Replay and weights store indices into this sequence, so its order is fixed."""

    def __init__(self, spec: TaskSpec, action_repeat: int, all_commands: bool = False) -> None:
        """`all_commands` appends macro-actions for the commands that the basic ones leave out."""
        self.action_repeat = action_repeat
        self._action_indices = {command: index for index, command in enumerate(spec.actions)}
        self._latching_commands = [
            [(verb, value) for verb, value in map(str.split, command.splitlines()) if verb in spec.latching]
            for command in spec.actions
        ]
        self._macro_actions = self._list_macro_actions(spec)
        self.basic_count = len(self._macro_actions)
        if all_commands and action_repeat > 1:
            self._macro_actions += self._list_further_macro_actions(spec)
        self.names = [", ".join(item.get_commands(spec)) or "no-op" for item in self._macro_actions]

    def __len__(self) -> int:
        return len(self._macro_actions)

    def __getitem__(self, index: int) -> MacroAction:  # type: ignore[override]
        return self._macro_actions[index]

    def _list_macro_actions(self, spec: TaskSpec) -> list[MacroAction]:
        if self.action_repeat == 1:
            return [MacroAction({}, action) for action in range(len(spec.actions))]
        # Mining needs an uninterrupted `attack` and seldom does harm, so most key sets include it.
        attack = {"attack": "1"} if "attack" in spec.latching else {}
        macro_actions: list[MacroAction] = []
        for keys in (*(key_set | attack for key_set in MOVEMENT_KEY_SETS), *EXTRA_KEY_SETS):
            if set(keys) <= set(spec.latching) and MacroAction(keys) not in macro_actions:
                macro_actions.append(MacroAction(keys))
        instant_actions = (
            action
            for action, command in enumerate(spec.actions)
            if action != NO_OP and command != WAIT and not self._latching_commands[action]
        )
        return macro_actions + [MacroAction({}, action) for action in instant_actions]

    def _list_further_macro_actions(self, spec: TaskSpec) -> list[MacroAction]:
        indices, base_keys = self._action_indices, self._macro_actions[0].keys
        macro_actions = [
            MacroAction(base_keys, indices[f"{verb} {value}"], indices[f"{verb} 0"])
            for verb in UNSTOPPED_VERBS
            if f"{verb} 0" in indices
            for value in (1, -1)
        ]
        for verb in ("jump", "crouch"):
            keys: Keys = {key: "1" for key in ("move", verb) if key in spec.latching}
            if verb in keys and MacroAction(keys) not in self._macro_actions:
                macro_actions.append(MacroAction(keys))
        return macro_actions

    def advance_keys(self, index: int, tick: int, keys: Keys) -> int:
        """Return the action for one tick of macro-action `index`, and apply it to `keys`."""
        macro_action = self._macro_actions[index]
        if macro_action.action is not None and tick == 0:
            action = macro_action.action
        elif macro_action.stop_action is not None and tick == self.action_repeat - 1:
            action = macro_action.stop_action
        else:
            action = self._select_action(macro_action.keys, keys)
        if keys.get("jump") == JUST_PRESSED:
            keys["jump"] = "1"
        for verb, value in self._latching_commands[action]:
            if verb in UNSTOPPED_VERBS:  # a macro-action that starts one also stops it
                continue
            if (verb, value) == ("use", "0") and tick > 0 and "use" in macro_action.keys:
                keys[verb] = CLICKED
            elif value == "0":
                keys.pop(verb, None)
            else:
                keys[verb] = JUST_PRESSED if verb == "jump" and verb not in keys else value
        if tick == self.action_repeat - 1 and keys.get("use") == CLICKED:
            del keys["use"]
        return action

    def _select_action(self, target_keys: Keys, keys: Keys) -> int:
        """The action that moves `keys` one step towards `target_keys`."""
        # A held `use` repeats every four ticks, which would toggle a lever or a door back.
        if keys.get("use") == "1":
            return self._action_indices["use 0"]
        if any(verb in keys and verb not in target_keys for verb in ("move", "turn")):
            return NO_OP
        presses = [
            f"{verb} {value}"
            for verb, value in target_keys.items()
            if keys.get(verb) not in (value, JUST_PRESSED, CLICKED)
        ]
        # Under lag, commands of consecutive ticks can arrive together, and the game would miss the jump.
        releases = [f"{verb} 0" for verb in keys if verb not in target_keys and keys[verb] != JUST_PRESSED]
        # The no-op would stop a walk, so a held key is sent again. Each `use 1` would be a new click; a new
        # `attack` click keeps the mining progress.
        repeats = [f"{verb} {value}" for verb, value in target_keys.items() if verb != "use"]
        indices = self._action_indices
        lines = presses + releases + ([WAIT] if WAIT in indices else repeats)
        return next((indices[line] for line in lines if line in indices), NO_OP)
