"""Q-learning with a row of values for each frame ever seen. It suits the room worlds, whose frames repeat."""

import zlib

import numpy as np

from env_bridge.ticks import Status

GREEDY_PERIOD = 3  # episodes
REPLAY_RATIO = 16  # replayed transitions per new one


def hash_frame(frame):
    return zlib.crc32(frame.tobytes())


class TablePlayer:
    """A policy. Cairn saves it as a version, scores it, and can push it to a running server."""

    def __init__(self, spec, table):
        self.spec, self.table = spec, table

    def get_q_values(self, state):
        return self.table.get(state) or (0.0,) * len(self.spec.actions)

    def play(self, slots):
        return [int(np.argmax(self.get_q_values(hash_frame(slot.frames[-1])))) for slot in slots]

    def export(self):
        values = np.array(list(self.table.values())).reshape(-1, len(self.spec.actions))
        return {}, {"states": np.array(list(self.table), np.int64), "values": values}


class TransitionBuffer:
    """Replay, as rows of (state, action, reward, next_state, terminated). Cairn saves each row once."""

    def __init__(self):
        self.transitions = []

    @property
    def rows(self):
        return range(len(self.transitions))

    def read(self, rows):
        return {"steps": np.array(self.transitions[rows.start : rows.stop], np.float64)}

    def restore(self, first_row, columns):
        self.transitions += columns["steps"].tolist()


class TableAgent:
    def __init__(self, spec, settings):
        self.gamma, self.epsilon = settings.learning.gamma, settings.own.get("epsilon", 0.5)
        self.acting_rng, self.learning_rng = np.random.default_rng(settings.seed).spawn(2)
        self.player = self.next_player = TablePlayer(spec, {})
        self.replay, self.new_transitions = TransitionBuffer(), []
        self.episodes = self.updates = 0

    def act(self, slots, ticks, pinned=None):
        player, actions = pinned or self.player, []
        for slot, frame, reward, status in zip(slots, ticks.frames, ticks.reward, ticks.status, strict=True):
            state = hash_frame(frame)
            if slot.episode is None:
                self.episodes += 1
                slot.notes["greedy"] = self.episodes % GREEDY_PERIOD == 0  # these decide the early stop
            else:
                terminated = Status.SUCCESS <= status <= Status.TIMEOUT  # values bootstrap past a CUT
                self.new_transitions.append((*slot.episode, float(reward), state, terminated))
            if slot.notes["greedy"]:
                (action,) = player.play([slot])
            else:
                action = self.select_epsilon_greedy(player.get_q_values(state))
            slot.episode = state, action
            actions.append(action)
        return actions

    def select_epsilon_greedy(self, values):
        is_random = self.acting_rng.random() < self.epsilon
        choices = [action for action, value in enumerate(values) if is_random or value == max(values)]
        return choices[self.acting_rng.integers(len(choices))]

    def exchange(self, realtime):
        """Synchronizes acting and learning: publishes the last job's table, and passes on new transitions."""
        self.player = self.next_player
        new_transitions, self.new_transitions = self.new_transitions, []
        return lambda: self.learn(new_transitions)

    def learn(self, new_transitions):
        transitions = self.replay.transitions
        transitions += new_transitions
        # Copied, since a published player is immutable.
        next_player = TablePlayer(self.player.spec, dict(self.next_player.table))
        indices = self.learning_rng.integers(len(transitions) or 1, size=REPLAY_RATIO * len(new_transitions))
        sampled = [transitions[index] for index in indices]
        for state, action, reward, next_state, terminated in new_transitions[::-1] + sampled:
            values = list(next_player.get_q_values(state))
            next_value = 0 if terminated else max(next_player.get_q_values(next_state))
            # The worlds that a table suits are deterministic, so the learning rate can be 1.
            values[int(action)] = reward + self.gamma * next_value
            next_player.table[int(state)] = tuple(values)
            self.updates += 1
        self.next_player = next_player
        return {"states": len(next_player.table)}

    def counters(self):
        return {"updates": self.updates, "expert_labels": 0}

    def state(self):
        rngs = [rng.bit_generator.state for rng in (self.acting_rng, self.learning_rng)]
        return {"episodes": self.episodes, "updates": self.updates, "rngs": rngs}, self.next_player.export()[
            1
        ]

    def load_state(self, metadata, arrays):
        self.episodes, self.updates = metadata["episodes"], metadata["updates"]
        self.acting_rng.bit_generator.state, self.learning_rng.bit_generator.state = metadata["rngs"]
        self.player = self.next_player = self.restore_player(self.player.spec, metadata, arrays)

    @staticmethod
    def restore_player(spec, metadata, arrays):
        rows = zip(arrays["states"].tolist(), arrays["values"].tolist(), strict=True)
        return TablePlayer(spec, {state: tuple(values) for state, values in rows})
