"""Tiny tasks with known optimal values, and loops that run agents on them without a server."""

import json
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from agent_server.agents import load_agent_class
from agent_server.core.policy import Observations, select_observations
from agent_server.settings import resolve_settings
from env_bridge.backend import RESET
from env_bridge.ticks import Status, StepBatch, TaskSpec

RIGHT, LEFT = 1, 2
SMALL = {
    "preset": "paper",
    "threads": 1,
    "precision": "float32",
    "inputs": {"size": 42, "stack": 1},
    "network": {"torso": "small", "width": 32},
    "learning": {"warmup": 50, "period": 2, "rate": 0.002, "gamma": 0.8, "target_period": 50, "batch": 16},
    "replay": {"capacity": 5000},
    "explore": {"epsilon_start": 1, "epsilon_end": 1},
    "meta": {
        "min_labels": 4,
        "period": 2,
        "dropout": 0,
        "rate": 0.002,
        "epsilon_steps": 200,
        "target_period": 10,
    },
}


def make_frame(*stripes):
    frame = np.zeros((84, 84), np.uint8)
    for stripe in stripes:
        frame[12 * stripe : 12 * stripe + 12] = 255
    return frame


class Toy:
    """Has the `spec` and `step` of a `Task` with one environment and one tick per step."""

    subgoals = ()
    step_limit = 20

    def __init__(self):
        actions = "move 0\nturn 0", "move 1", "move -1"
        self.spec = TaskSpec("toy", "0", "first-person", actions, (), self.subgoals, (), 99, True)
        self.rng = np.random.default_rng(0)
        self.done = True

    def step(self, actions):
        action = np.asarray(actions).item()
        if self.done or action == RESET:
            self.clock, self.position, self.met = 0, 0, np.zeros(len(self.subgoals), bool)
            self.reset_state()
            reward, status = 0, Status.FIRST
        else:
            self.clock += 1
            reward, status = self.apply_action(action)
            if status == Status.RUNNING and self.clock == self.step_limit:
                status = Status.CUT
        self.done = status > Status.RUNNING
        return StepBatch(
            frames=self.render_frame()[None],
            reward=np.float32([reward]),
            pose=np.zeros((1, 5), np.float32),
            inventory=np.zeros((1, 0), np.int16),
            met=np.array([self.met]),
            clock=np.int32([self.clock]),
            status=np.uint8([status]),
            tick_rewards=np.float32([[reward]]),
            tick_poses=np.zeros((1, 1, 5), np.float32),
            met_clock=np.int32([np.where(self.met, self.clock, -1)]),
        )

    def reset_state(self):
        pass


class ToyBatch:
    """Steps several toys as the environments of one task."""

    def __init__(self, *toys):
        self.toys, self.spec = toys, toys[0].spec

    def step(self, actions):
        batches = [astuple(toy.step(action)) for toy, action in zip(self.toys, actions, strict=True)]
        return StepBatch(*map(np.concatenate, zip(*batches, strict=True)))


class Chain(Toy):
    """Four positions in a row; a step right from the last succeeds with reward 1."""

    def apply_action(self, action):
        self.position = max(0, self.position + (action == RIGHT) - (action == LEFT))
        return (1, Status.SUCCESS) if self.position == 4 else (0, Status.RUNNING)

    def render_frame(self):
        return make_frame(self.position)


class Treadmill(Toy):
    """Every tick gives 0.2, and the episode ends after two with the status `ending`."""

    def __init__(self, ending):
        super().__init__()
        self.ending = ending

    def apply_action(self, action):
        return 0.2, self.ending if self.clock == 2 else Status.RUNNING

    def render_frame(self):
        return make_frame(0)


class Recall(Toy):
    """The first frame shows which action succeeds, three blank frames later."""

    def reset_state(self):
        self.cue = self.rng.integers(RIGHT, LEFT + 1)

    def apply_action(self, action):
        if self.clock < 4:
            return 0, Status.RUNNING
        return (1, Status.SUCCESS) if action == self.cue else (-1, Status.FAILURE)

    def render_frame(self):
        return make_frame(self.cue) if self.clock == 0 else make_frame(3 + self.clock // 3)


class KeyFetch(Toy):
    """Fetch the key two positions to the right, then return home."""

    subgoals = ("key", "home")

    def apply_action(self, action):
        self.position = min(2, max(0, self.position + (action == RIGHT) - (action == LEFT)))
        self.met[0] |= self.position == 2
        self.met[1] = self.met[0] and self.position == 0
        return (1, Status.SUCCESS) if self.met[1] else (-0.01, Status.RUNNING)

    def render_frame(self):
        return make_frame(self.position, *[6] * int(self.met[0]))


def make_agent(toy, name, *layers):
    return load_agent_class(name)(toy.spec, resolve_settings(SMALL, {"agent": name}, *layers))


def resume_agent(agent, toy, *layers):
    """A new agent with the settings in `layers`, restored from the checkpoint and replay of `agent`."""
    metadata, arrays = agent.state()
    resumed = make_agent(toy, agent.policy.model_spec.settings.agent, *layers)
    resumed.replay.restore(agent.replay.rows.start, agent.replay.read(agent.replay.rows))
    resumed.load_state(json.loads(json.dumps(metadata)), arrays)
    return resumed


def run_jobs(agent, realtime=False):
    """One job, and in lockstep as many more as its pending updates need."""
    agent.exchange(realtime)()
    while agent.has_pending_updates and not realtime:
        agent.exchange(realtime)()


class EpisodeLog(NamedTuple):
    notes: dict
    status: Status | None  # of its last step, so RUNNING if abandoned; None if the run ended first
    clock: int


def run_actor(agent, task, decision_count, exchange_period=None, realtime=False, env_count=1):
    """Drives a new actor as the server does, with jobs every `exchange_period` decisions if that is given."""
    actor, state = agent.create_actor(env_count, realtime), agent.policy.initial_state(env_count)
    actions, is_ended, episodes = np.full((env_count, 1), RESET), np.ones(env_count, bool), []
    for decision_index in range(1, decision_count + 1):
        batch = task.step(actions)
        actions, state = actor.act(batch, np.ones(env_count, bool), state, None)
        is_ended = batch.done | (actions[:, 0] == RESET)
        episodes += [
            EpisodeLog(actor.end_episode(index), Status(batch.status[index]), int(batch.clock[index]))
            for index in np.flatnonzero(is_ended).tolist()
        ]
        if exchange_period and decision_index % exchange_period == 0:
            run_jobs(agent, realtime)
    lost_rows = np.flatnonzero(~is_ended).tolist()
    return episodes + [
        EpisodeLog(actor.end_episode(index), None, int(batch.clock[index])) for index in lost_rows
    ]


def train_agent(agent, toy, ticks, realtime=False, env_count=1):
    """Starts with a reset. Returns the notes of each completed episode."""
    episodes = run_actor(agent, toy, ticks, 16, realtime, env_count)
    run_jobs(agent, realtime)
    agent.exchange(realtime)
    return [episode.notes for episode in episodes if episode.status is not None]


def play_episode(policy, toy):
    """Returns the final status."""
    batch, state = toy.step(RESET), policy.initial_state(1)
    while not batch.done[0]:
        actions, state = policy.step(select_observations(policy, toy.spec, batch), state)
        batch = toy.step(actions)
    return batch.status[0]


def compute_success_rate(policy, toy, episodes=40):
    return np.mean([play_episode(policy, toy) == Status.SUCCESS for _ in range(episodes)])


def compute_q_values(policy, frame):
    """The Q-values of subgoal 0 at an episode's first frame."""
    observations = Observations(frame[None], is_first=np.ones(1, bool))
    return policy.compute_decision(observations, policy.initial_state(1), np.zeros(1, int)).q_values[0]
