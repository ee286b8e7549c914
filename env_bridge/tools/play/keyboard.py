"""Maps key events to the mission's actions, one per tick, so that a user has the agent's action space."""

from collections import deque

from env_bridge.mission.actions import WAIT
from env_bridge.task import NO_OP_ACTION
from env_bridge.ticks import TaskSpec

VERBS_STOPPED_BY_NO_OP = ("move", "turn")

# Each key sends the first of its commands that the mission allows.
KEY_COMMANDS = {
    "w": ("move 1", "movenorth 1"),
    "s": ("move -1", "movesouth 1"),
    "a": ("strafe -1", "turn -1", "movewest 1"),
    "d": ("strafe 1", "turn 1", "moveeast 1"),
    "up": ("move 1", "movenorth 1"),
    "down": ("move -1", "movesouth 1"),
    "left": ("turn -1", "movewest 1"),
    "right": ("turn 1", "moveeast 1"),
    "i": ("pitch -1", "look -1"),
    "k": ("pitch 1", "look 1"),
    "f": ("attack 1",),
    "e": ("use 1",),
    "space": ("jump 1", "jumpmove 1"),
    "left shift": ("crouch 1",),
}
FALLBACK_KEYS = "1234567890zxcvbnmghjlopu"  # for the commands that no key in KEY_COMMANDS sends


class Keyboard:
    def __init__(self, spec: TaskSpec) -> None:
        self._spec = spec
        self.bindings = {
            key: command
            for key, commands in KEY_COMMANDS.items()
            if (command := next((command for command in commands if command in spec.actions), None))
        }
        unbound_commands = [
            command
            for command in dict.fromkeys(spec.actions[1:])
            if command not in (WAIT, *self.bindings.values()) and not command.endswith(" 0")
        ]
        self.bindings |= zip(FALLBACK_KEYS, unbound_commands, strict=False)
        self._pressed_keys: dict[str, str] = {}  # key to command, oldest first
        self._queued_commands: deque[str] = deque(maxlen=4)  # a key press can be shorter than a tick
        self._latched_commands: dict[
            str, str
        ] = {}  # verb to command, for each verb that is active in the game

    @property
    def has_input(self) -> bool:
        return bool(self._pressed_keys or self._queued_commands)

    def press_key(self, key: str) -> None:
        if key not in self._pressed_keys and (command := self.bindings.get(key)):
            self._pressed_keys[key] = command
            self._queued_commands.append(command)

    def release_key(self, key: str) -> None:
        self._pressed_keys.pop(key, None)

    def start_episode(self) -> None:
        self._queued_commands.clear()
        self._latched_commands.clear()

    def select_action(self) -> int:
        command = self._queued_commands.popleft() if self._queued_commands else self._select_command()
        if command is None:
            for verb in VERBS_STOPPED_BY_NO_OP:
                self._latched_commands.pop(verb, None)
            return NO_OP_ACTION
        verb, value = command.split()
        if value == "0":
            del self._latched_commands[verb]
        elif verb in self._spec.latching:
            self._latched_commands[verb] = command
        return self._spec.actions.index(command)

    def _select_command(self) -> str | None:
        """The command that best matches the latched commands to the pressed keys. None is the no-op."""
        pressed = {command.split()[0]: command for command in self._pressed_keys.values()}
        targets = {verb: command for verb, command in pressed.items() if verb in self._spec.latching}
        for verb in self._latched_commands:
            if verb not in targets and verb in VERBS_STOPPED_BY_NO_OP:
                return None
            if verb not in targets and f"{verb} 0" in self._spec.actions:
                return f"{verb} 0"
        changes = (
            command for verb, command in targets.items() if self._latched_commands.get(verb) != command
        )
        # With nothing to change, repeat only what the no-op would stop: a repeated `use 1` is a new click.
        repeats = (command for verb, command in targets.items() if verb in VERBS_STOPPED_BY_NO_OP)
        return next(changes, None) or next(repeats, None)
