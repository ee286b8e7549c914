"""The action space of a mission: MarLO's actions in its order, then those that MarLO lacks."""

from collections.abc import Iterable, Iterator

from env_bridge.mission.document import Element, read_number
from env_bridge.mission.grammar import COMMANDS
from env_bridge.mission.rewards import find_reward_handlers

NO_OP = "move 0\nturn 0"
WAIT = "wait 1"  # no handler accepts it, so Malmo ignores it and charges nothing
UNSTOPPED_VERBS = ("pitch", "strafe")  # MarLO has no action that stops these
CONTINUOUS = "ContinuousMovementCommands"
DISCRETE = "DiscreteMovementCommands"
IN_PLACE_VERBS = {"turn", "look", "pitch", "jump", "crouch", "attack", "use", "jumpuse"}
BIDIRECTIONAL_VERBS = {"move", "strafe", "turn", "pitch", "look", "jumpmove", "jumpstrafe"}


def list_actions(root: Element) -> tuple[str, ...]:
    latching_verbs = list_latching_verbs(root)
    stops = [f"{verb} 0" for verb in UNSTOPPED_VERBS if verb in latching_verbs]
    # Malmo charges for the no-op's commands too, so a policy could not wait for a command's effect.
    handlers = find_reward_handlers(root, "RewardForSendingCommand")
    has_command_cost = any(read_number(handler, "reward") < 0 for handler in handlers)
    return (*_list_marlo_actions(root), *stops, *[WAIT] * has_command_cost)


def remove_added_actions(actions: Iterable[str]) -> tuple[str, ...]:
    """MarLO's actions, from the result of `list_actions`."""
    added_actions = (*(f"{verb} 0" for verb in UNSTOPPED_VERBS), WAIT)
    return tuple(action for action in actions if action not in added_actions)


def _list_marlo_actions(root: Element) -> tuple[str, ...]:
    actions = [NO_OP]
    for handler, verb in _iterate_verbs(root):
        actions.append(f"{verb} 1")
        if verb in BIDIRECTIONAL_VERBS:
            actions.append(f"{verb} -1")
        elif handler.tag == CONTINUOUS:
            actions.append(f"{verb} 0")
    return tuple(actions)


def list_latching_verbs(root: Element) -> tuple[str, ...]:
    return tuple(dict.fromkeys(verb for handler, verb in _iterate_verbs(root) if handler.tag == CONTINUOUS))


def find_verb_handlers(root: Element) -> dict[str, list[Element]]:
    """The handlers that allow each verb. Malmo passes a command to the first."""
    handlers: dict[str, list[Element]] = {}
    for handler, verb in _iterate_verbs(root):
        handlers.setdefault(verb, []).append(handler)
    return handlers


def list_discrete_moves(root: Element) -> list[str]:
    """The verbs that move the player by one cell. They work only from the center of a cell."""
    return _list_moves(root, DISCRETE)


def has_continuous_moves(root: Element) -> bool:
    return bool(_list_moves(root, CONTINUOUS))


def read_modifier_list(handler: Element, kind: str) -> list[str]:
    """The verbs in the handler's lists of this `kind`, which is "allow" or "deny"."""
    return [verb.text or "" for verb in handler.iterfind(f"ModifierList[@type='{kind}-list']/command")]


def _list_moves(root: Element, receiver_tag: str) -> list[str]:
    verbs = find_verb_handlers(root).items()
    return [
        verb for verb, handlers in verbs if handlers[0].tag == receiver_tag and verb not in IN_PLACE_VERBS
    ]


def _iterate_verbs(root: Element) -> Iterator[tuple[Element, str]]:
    for handler in root.iter(*COMMANDS):
        allowed, denied = (read_modifier_list(handler, kind) for kind in ("allow", "deny"))
        for verb in allowed or COMMANDS[handler.tag].split():
            if verb not in denied:
                yield handler, verb
