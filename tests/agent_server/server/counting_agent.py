"""A `BatchedAgent` without torch, which logs the server's calls."""

import numpy as np

from tests.agent_server.server.tiny_agent import TinyReplay

NAME = f"{__name__}:CountingAgent"
ACTION_REPEAT = 4


class CountingPolicy:
    """Plays `action` throughout. Both entries of its state count the episode's decisions."""

    action_repeat, reads_facts = ACTION_REPEAT, False

    def __init__(self, spec, action=1):
        self.spec, self.action = spec, action

    def initial_state(self, env_count):
        return {"frames": np.zeros(env_count, int), "memory": np.zeros(env_count, int)}

    def step(self, observations, state):
        state = {key: np.where(observations.is_first, 1, counts + 1) for key, counts in state.items()}
        return np.full((len(observations.frames), ACTION_REPEAT), self.action), state

    def explain_step(self, observations, state):
        keys = ["frames", "memory"]
        return {
            "subgoal": None,
            "decisions": keys,
            "chosen": 0,
            "values": [int(state[key][0]) for key in keys],
        }

    def export(self):
        return {"action": self.action}, {}


class CountingActor:
    """An episode's notes list the clock of each step that `act` received for it."""

    def __init__(self, agent, env_count):
        self.agent, self.clocks = agent, {}
        self.is_greedy = np.ones(env_count, bool)

    def act(self, batch, env_mask, state, pinned):
        for env_index in np.flatnonzero(env_mask):
            assert batch.is_first[env_index] == (env_index not in self.clocks)
            self.clocks.setdefault(env_index, []).append(int(batch.clock[env_index]))
        actions, state = (pinned or self.agent.policy).step(batch, state)
        for array in (actions, *state.values()):
            array[~env_mask] = 99  # the protocol leaves these rows undefined
        return actions, state

    def end_episode(self, env_index):
        return {"greedy": True, "clocks": self.clocks.pop(env_index)}


class CountingAgent:
    """Each round of new steps takes `own.jobs_per_round` jobs."""

    def __init__(self, spec, settings):
        self.policy, self.replay = CountingPolicy(spec), TinyReplay(1)
        self.jobs_per_round = settings.own.get("jobs_per_round", 1)
        self.pending_job_count = self.update_count = self.process_count = 0

    @property
    def has_pending_updates(self):
        return self.pending_job_count > 0

    def start_learner_process(self):
        self.process_count += 1

    def create_actor(self, env_count, realtime):
        return CountingActor(self, env_count)

    def exchange(self, realtime):
        def run_job():
            self.pending_job_count = (self.pending_job_count or self.jobs_per_round) - 1
            self.update_count += 1
            return {}

        return run_job

    def counters(self):
        return {"updates": self.update_count, "processes": self.process_count}

    def state(self):
        return {}, {}

    def load_state(self, metadata, arrays):
        pass

    def close(self):
        pass

    @staticmethod
    def restore_player(spec, metadata, arrays):
        return CountingPolicy(spec, metadata["action"])
