"""Compiles a mission's reward and quit handlers into the kernel's rule table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from env_bridge.mission.document import Element, read_number, read_point
from env_bridge.mission.rewards import compute_end_reward, find_reward_handlers, read_time_reward
from env_bridge.mission.validation import TICK_MS, find_time_limits
from env_bridge.sim.build.commands import parse_command
from env_bridge.sim.catalog import Item
from env_bridge.sim.state import MAX_QUIT_HANDLERS, REWARDED_SHIFT, Record, RepeatMode, Trigger

REWARD_TRIGGERS = {
    "RewardForTouchingBlockType": Trigger.TOUCH,
    "RewardForCollectingItem": Trigger.COLLECT,
    "RewardForDiscardingItem": Trigger.DISCARD,
    "RewardForReachingPosition": Trigger.REACH,
}
QUIT_TRIGGERS = {
    "AgentQuitFromTouchingBlockType": Trigger.TOUCH,
    "AgentQuitFromCollectingItem": Trigger.COLLECT,
    "AgentQuitFromReachingPosition": Trigger.REACH,
    "AgentQuitFromReachingCommandQuota": Trigger.COMMANDS,
    "AgentQuitFromTimeUp": Trigger.TIME,
    "MissionQuitCommands": Trigger.QUIT_COMMAND,
}
_REPEAT_MODES = {
    "onceOnly": RepeatMode.ONCE,
    "oncePerBlock": RepeatMode.PER_BLOCK,
    "oncePerTimeSpan": RepeatMode.AFTER_COOLDOWN,
    "constant": RepeatMode.ALWAYS,
}
_NO_QUIT = -1


@dataclass(frozen=True)
class HandlerRule:
    element: Element
    trigger: Trigger
    handler: int = _NO_QUIT

    @property
    def quit_code(self) -> str:
        return self.element.get("description", self.element.get("quitDescription", ""))

    @property
    def has_mask(self) -> bool:
        """Whether blocks, items or commands refer to this rule through a bit mask."""
        return self.trigger not in (Trigger.REACH, Trigger.TIME)

    @property
    def repeat(self) -> RepeatMode:
        if self.trigger == Trigger.TOUCH and self.handler == _NO_QUIT:
            return _REPEAT_MODES[self.element.get("behaviour", "oncePerBlock")]
        is_once = self.trigger == Trigger.REACH and self.element.get("oneshot", "true") == "true"
        return RepeatMode.ONCE if is_once else RepeatMode.ALWAYS


class RuleTable:
    def __init__(self, root: Element) -> None:
        self._root = root
        self.handlers: Element = root.findall("AgentSection/AgentHandlers")[0]
        self.entries = sorted(self._read_rules(), key=lambda rule: not rule.has_mask)

    def write_tables(self, game: Record) -> None:
        game["rule_count"] = len(self.entries)
        timers, rewarded_bit = find_time_limits(self._root), 1 << REWARDED_SHIFT
        for rule, row in zip(self.entries, game["rules"], strict=False):
            element = rule.element
            row["trigger"], row["repeat"], row["handler"] = rule.trigger, rule.repeat, rule.handler
            is_quit = rule.handler != _NO_QUIT
            row["reward"] = (
                compute_end_reward(self._root, element) if is_quit else read_number(element, "reward")
            )
            row["x"], row["y"], row["z"] = read_point(element)
            row["tolerance"] = read_number(element, "tolerance", 0.5)
            if rule.repeat == RepeatMode.PER_BLOCK:
                row["rewarded_bit"], rewarded_bit = rewarded_bit, rewarded_bit << 1
            elif rule.repeat == RepeatMode.AFTER_COOLDOWN:  # Malmo measures cooldowns in wall-clock time
                ms_per_tick = int(self._root.findtext("ModSettings/MsPerTick") or TICK_MS)
                row["limit"] = np.clip(read_number(element, "cooldownInMs", 1000) // ms_per_tick, 0, 2**30)
            else:
                row["limit"] = timers.get(element) or read_number(
                    element, "quota", read_number(element, "total", 1)
                )
        for handler in find_reward_handlers(self._root, "RewardForSendingCommand"):
            game["command_reward"] = read_number(handler, "reward", -1)
        for handler in find_reward_handlers(self._root, "RewardForMissionEnd"):
            game["death_reward"] = read_number(handler, "rewardForDeath")
        if time_reward := read_time_reward(self._root):
            game["time_reward"], game["time_reward_step"] = time_reward.initial, time_reward.delta
            game["time_reward_at_end"] = time_reward.is_terminal

    def compute_mask(self, item: Item, *triggers: Trigger) -> int:
        """A bit for each rule with one of `triggers` that matches a block or an item."""
        rules = enumerate(self.entries)
        return sum(
            1 << bit for bit, rule in rules if rule.trigger in triggers and item.matches_entry(rule.element)
        )

    def encode_command(self, line: str) -> tuple | None:
        """A COMMAND row that is due immediately, or None if the mission ignores `line`."""
        command = parse_command(self.handlers, line)
        if command is None:
            return None
        name = line.split()[0].lower()
        quota_mask = sum(
            1 << bit
            for bit, rule in enumerate(self.entries)
            if (
                rule.trigger == Trigger.COMMANDS
                and name in rule.element.get("commands", name).lower().split()
            )
            or (rule.trigger == Trigger.QUIT_COMMAND and name == "quit")
        )
        return command.verb, command.jump, 0, command.value, quota_mask

    def _read_rules(self) -> Iterator[HandlerRule]:
        for handler in find_reward_handlers(self._root, *REWARD_TRIGGERS):
            yield from (HandlerRule(entry, REWARD_TRIGGERS[handler.tag]) for entry in handler)
        for index, handler in enumerate(self.handlers.iterchildren(*QUIT_TRIGGERS)):
            trigger = QUIT_TRIGGERS[handler.tag]
            if trigger in (Trigger.TIME, Trigger.QUIT_COMMAND) or "total" in handler.attrib:
                yield HandlerRule(handler, trigger, index)
            yield from (HandlerRule(entry, trigger, index) for entry in handler)
        for timer in self._root.iter("ServerQuitFromTimeUp"):
            yield HandlerRule(timer, Trigger.TIME, MAX_QUIT_HANDLERS - 1)
