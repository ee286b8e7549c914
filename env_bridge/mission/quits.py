"""Derives why a mission ended from Malmo's quit code, since the last tick has no observation.

A quit code is the descriptions of the fired conditions, joined by semicolons. They can be empty or equal,
so Cairn appends unique codes. RewardForMissionEnd splits on semicolons, so its rewards are unchanged.
"""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass

from env_bridge.mission.document import Element, read_types
from env_bridge.mission.rewards import QuitCase, find_quit_conditions
from env_bridge.mission.validation import find_time_limits

DEATH_CODE = "MALMO_AGENT_DIED"
CODE_PREFIX = "cairn:"
TIME_UP_CODE = f"{CODE_PREFIX}time"
CONDITION_PREFIX = f"{CODE_PREFIX}condition:"
TOUCHED_PREFIX = f"{CODE_PREFIX}touched:"
COLLECTED_PREFIX = f"{CODE_PREFIX}collected:"


@dataclass(frozen=True)
class QuitReason:
    died: bool
    timed_out: bool  # and nothing else ended the mission on that tick
    condition_indices: tuple[int, ...]  # into `find_quit_conditions(root)`
    touched: tuple[str, ...]
    collected: tuple[str, ...]


def split_quit_conditions(root: Element, quit_cases: list[QuitCase]) -> tuple[int, ...]:
    """Replace each condition that is rewarded in only some of its cases with one condition per case.

    Malmo and the simulator report which element fired, not what it matched. Returns the indices of the
    rewarded conditions in `find_quit_conditions(root)`.
    """
    cases_by_condition = defaultdict(list)
    for quit_case in quit_cases:
        cases_by_condition[quit_case.element].append(quit_case)
    is_rewarded = {}
    for condition, cases in cases_by_condition.items():
        is_rewarded[condition] = cases[0].reward > 0
        if len({quit_case.reward > 0 for quit_case in cases}) == 1:
            continue
        # Malmo reports the last matching <Item>, and the first matching <Block>.
        if condition.tag == "Item" and len(cases) > len(read_types(condition)):
            cases = [*cases, *reversed(cases[:-1])]
        for quit_case in cases:
            condition.addprevious(element := deepcopy(quit_case.case))
            is_rewarded[element] = quit_case.reward > 0
        next(condition.iterancestors()).remove(condition)
    conditions = find_quit_conditions(root)
    return tuple(index for index, condition in enumerate(conditions) if is_rewarded[condition])


def mark_quit_conditions(root: Element) -> None:
    for timer in find_time_limits(root):
        _set_codes(timer, TIME_UP_CODE)
    for index, condition in enumerate(find_quit_conditions(root)):
        if condition.tag not in ("Block", "Item"):
            _set_codes(condition, f"{CONDITION_PREFIX}{index}")
            continue
        for name in read_types(condition):
            condition.addprevious(single_type := deepcopy(condition))
            single_type.set("type", name)
            prefix = TOUCHED_PREFIX if condition.tag == "Block" else COLLECTED_PREFIX
            _set_codes(single_type, f"{CONDITION_PREFIX}{index}", prefix + name)
        next(condition.iterancestors()).remove(condition)


def read_quit_code(quit_code: str) -> QuitReason:
    codes = quit_code.split(";")
    indices, touched, collected = (
        tuple(code.removeprefix(prefix) for code in codes if code.startswith(prefix))
        for prefix in (CONDITION_PREFIX, TOUCHED_PREFIX, COLLECTED_PREFIX)
    )
    condition_indices = tuple(int(index) for index in indices if index.isdecimal())
    timed_out = TIME_UP_CODE in codes and not condition_indices
    return QuitReason(DEATH_CODE in codes, timed_out, condition_indices, touched, collected)


def _set_codes(condition: Element, *codes: str) -> None:
    """Keep the author's descriptions, and replace the codes of an earlier `mark_quit_conditions`."""
    descriptions = filter(None, condition.get("description", "").split(";"))
    user_descriptions = [
        description for description in descriptions if not description.startswith(CODE_PREFIX)
    ]
    condition.set("description", ";".join(dict.fromkeys([*user_descriptions, *codes])))
