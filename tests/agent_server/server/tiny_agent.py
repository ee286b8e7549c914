"""A deterministic slot-based agent without torch. Its seed selects a fault."""

import numpy as np

from env_bridge.backend import RESET
from env_bridge.ticks import Status

NAME = f"{__name__}:TinyAgent"
RAISES, GOES_NAN, ABANDONS = 1001, 1002, 1003
FAULTY_JOB = 3
ABANDON_AT = 5


class TinyPlayer:
    """Always plays `action`. It stores that in `slot.memory`, which detects memory kept across a swap."""

    def __init__(self, spec, action, weight):
        self.spec, self.action, self.weight = spec, action, weight

    def play(self, slots):
        assert np.isfinite(self.weight), "a diverged policy became active"
        for slot in slots:
            assert slot.frames and slot.memory in (None, self.action), "memory outlived a swap"
            slot.memory = self.action
        return [self.action] * len(slots)

    def export(self):
        return {"action": self.action}, {"weight": np.array([self.weight], np.float32)}


class TinyReplay:
    """A ring buffer of (status, clock, random number) rows."""

    def __init__(self, capacity):
        self.capacity, self.stored_rows, self.stop = capacity, [], 0

    @property
    def rows(self):
        return range(self.stop - len(self.stored_rows), self.stop)

    def add(self, rows):
        self.stored_rows = (self.stored_rows + rows)[-self.capacity :]
        self.stop += len(rows)

    def read(self, rows):
        offset = rows.start - self.rows.start
        return {"rows": np.array(self.stored_rows[offset : offset + len(rows)], np.int64).reshape(-1, 3)}

    def restore(self, first_row, columns):
        assert not self.stored_rows or first_row == self.stop, "replay was restored with a gap"
        self.stop = first_row
        self.add(columns["rows"].tolist())


class TinyAgent:
    """Moves forward, and marks every episode greedy. Its weight is the number of rows that it has learned."""

    def __init__(self, spec, settings):
        self.spec, self.fault = spec, settings.seed
        self.rng = np.random.default_rng(settings.seed)
        self.replay = TinyReplay(settings.replay.capacity)
        self.new_rows, self.updates, self.weight = [], 0, 0.0
        self.player = TinyPlayer(spec, 1, self.weight)

    def act(self, slots, ticks, pinned=None):
        actions = (pinned or self.player).play(slots)
        for row, (slot, status, clock) in enumerate(zip(slots, ticks.status, ticks.clock, strict=True)):
            assert status != Status.ABORTED and (slot.episode is None) == (status == Status.FIRST)
            assert np.array_equal(slot.frames[-1], ticks.frames[row])
            slot.episode = True
            slot.notes |= {"greedy": True, "frames": len(slot.frames), "draw": int(self.rng.integers(2**31))}
            self.new_rows.append([int(status), int(clock), slot.notes["draw"]])
            if self.fault == ABANDONS and clock == ABANDON_AT:
                actions[row] = RESET
        return actions

    def exchange(self, realtime):
        self.player = TinyPlayer(self.spec, 1, self.weight)
        new_rows, self.new_rows = self.new_rows, []

        def run_job():
            self.replay.add(new_rows)
            self.updates += 1
            self.weight += len(new_rows)
            if self.updates == FAULTY_JOB and self.fault in (RAISES, GOES_NAN):
                self.weight = np.nan
                if self.fault == RAISES:
                    raise FloatingPointError("the loss is not finite")
            return {"loss": 1 / self.updates}

        return run_job

    def counters(self):
        return {"updates": self.updates, "expert_labels": 0, "rows": len(self.replay.stored_rows)}

    def state(self):
        return {"updates": self.updates, "rng": self.rng.bit_generator.state}, {
            "weight": np.array(self.weight)
        }

    def load_state(self, metadata, arrays):
        self.updates, self.rng.bit_generator.state = metadata["updates"], metadata["rng"]
        self.weight = float(arrays["weight"])
        self.player = TinyPlayer(self.spec, 1, self.weight)

    def warm_start(self, metadata, arrays, checkpoint_arrays):
        self.weight = arrays["weight"].item() + 1000 * bool(checkpoint_arrays)
        self.player = TinyPlayer(self.spec, 1, self.weight)

    @staticmethod
    def restore_player(spec, metadata, arrays):
        return TinyPlayer(spec, metadata["action"], arrays["weight"].item())
