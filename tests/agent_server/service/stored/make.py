"""Stores a small run of every agent in the current format, with its policy's actions on fixed frames.

python -m tests.agent_server.service.stored.make

Run it at each release that raises FORMAT_VERSION. It never replaces an archive. It uses documented names
only, so that it also runs against an earlier release that is first on PYTHONPATH.
"""

import itertools
import json
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import agent_server
from agent_server.runs.files import FORMAT_VERSION
from agent_server.settings import resolve_settings

DIRECTORY = Path(__file__).parent
ACTIONS = "actions.json"
TICK_COUNT, EPISODE_TICKS = 240, 40
MIN_DISTINCT_EPISODES = 3

# Two seconds an episode, so that a short run has successes and timeouts. Cairn ignores reward dimension 1.
MISSION_XML = """<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>An apple, then gold</Summary></About>
  <ServerSection><ServerHandlers>
    <FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
    <DrawingDecorator>
      <DrawCuboid x1="-2" y1="4" z1="-2" x2="2" y2="5" z2="4" type="bedrock"/>
      <DrawCuboid x1="-1" y1="4" z1="-1" x2="1" y2="5" z2="3" type="air"/>
      <DrawCuboid x1="-1" y1="3" z1="3" x2="1" y2="3" z2="3" type="gold_block"/>
      <DrawItem x="0" y="4" z="2" type="apple"/>
    </DrawingDecorator>
    <ServerQuitFromTimeUp timeLimitMs="2000"/>
  </ServerHandlers></ServerSection>
  <AgentSection mode="Survival">
    <Name>Agent</Name>
    <AgentStart><Placement x="0.5" y="4" z="0.5" yaw="90"/></AgentStart>
    <AgentHandlers>
      <ContinuousMovementCommands><ModifierList type="allow-list">
        <command>move</command><command>turn</command><command>attack</command>
      </ModifierList></ContinuousMovementCommands>
      <RewardForCollectingItem dimension="{dimension}">
        <Item type="apple" reward="1"/>
      </RewardForCollectingItem>
      <RewardForTouchingBlockType><Block type="gold_block" reward="10"/></RewardForTouchingBlockType>
      <AgentQuitFromTouchingBlockType><Block type="gold_block"/></AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
"""
SMALL = {
    "ticks": 400,
    "early_stop": False,
    "precision": "float32",
    "inputs": {"size": 42},
    "network": {"torso": "small", "width": 8},
    "learning": {"warmup": 4, "batch": 4, "rate": 0.01},
    "replay": {"capacity": 2000},
    "meta": {"min_labels": 2, "period": 2},
}
SHORT_WALKS = {"discovery": {"walk_episodes": 2, "train_episodes": 2}}
ROOMS = {"ticks": 12_000, "rooms": {"walk_episodes": 20, "train_episodes": 20, "network_updates": 20}}
RUNS = {
    "hg-dagger-dqn": ("apple.xml", {}),
    "hg-dagger-drqn": ("apple.xml", {"agent": "hg-dagger-drqn"}),
    "dqn": ("apple.xml", {"agent": "dqn"}),
    "drqn": ("apple.xml", {"agent": "drqn", "preset": "pixels", "replay": {"prioritized": True}}),
    "h-dqn": ("apple.xml", {"agent": "h-dqn", "preset": "pixels"}),
    "hg-dagger-dqn-paper": ("apple.xml", {"preset": "paper", "inputs": {"stack": 1}}),
    "hg-dagger-dqn-human": ("apple.xml", {"expert": "human"}),
    "ignored-dimension": ("dimension.xml", {}),
    "uhrl": ("apple.xml", {"agent": "uhrl"} | SHORT_WALKS),
    "stepwise-uhrl": ("apple.xml", {"agent": "stepwise-uhrl", "preset": "pixels"} | SHORT_WALKS),
    "uhrl-rooms": ("four-rooms", {"agent": "uhrl", "preset": "paper"} | ROOMS),
    "stepwise-uhrl-rooms": ("f-rooms", {"agent": "stepwise-uhrl"} | ROOMS),
    "tabular-q": ("four-rooms", {"agent": "tabular-q", "ticks": 12_000}),
}


def compute_actions(run):
    """The policy's actions on fixed inputs. RandomState's stream is the same in every NumPy release."""
    policy, rng = agent_server.load_policy(run), np.random.RandomState(0)
    spec, actions = policy.header.subject.spec, []
    for tick in range(TICK_COUNT):
        if tick % EPISODE_TICKS == 0:
            carry = policy.start()
        frame = np.kron(rng.randint(0, rng.randint(2, 256), (4, 4)), np.ones((21, 21))).astype(np.uint8)
        met = np.arange(len(spec.subgoals)) < 2 * (tick % EPISODE_TICKS) // EPISODE_TICKS
        x, z = rng.randint(1, 7, 2) + rng.choice([0, 8], 2)
        info = {"position": (x + 0.5, 0.0, z + 0.5), "inventory": dict.fromkeys(spec.items, 0)}
        action, carry = policy.act(frame, carry, met, info)
        actions.append(action)
    return actions


def train_with_labels(mission, settings, run):
    """In real time, so that there is time to answer a query and to pin a version."""
    statuses = []
    with ThreadPoolExecutor(1) as executor:
        options = {"out": run, "realtime": True, "watch": statuses.append}
        training = executor.submit(agent_server.train, mission, settings, **options)
        while not statuses:
            time.sleep(0.1)
        with agent_server.Control(statuses[0]["address"], patience=60) as control:
            while not (query := control.ask("questions")["question"]):
                time.sleep(0.1)
            control.ask("label", id=query["id"], subgoal="goal" if query["met"][0] else "apple")
            control.use(1)
            control.follow()
        training.result()


def store_run(name, directory, archive_path):
    mission, changes = RUNS[name]
    mission = directory / mission if mission.endswith(".xml") else mission
    # A policy that ignores its input would give the same actions after a faulty migration.
    for seed in itertools.count():
        settings, run = resolve_settings(SMALL, changes, {"seed": seed}), directory / f"{name}-{seed}"
        if settings.expert == "human":
            train_with_labels(mission, settings.model_copy(update={"ticks": 800}), run)
        else:
            agent_server.train(mission, settings, out=run)
        actions = compute_actions(run)
        episodes = {tuple(episode) for episode in itertools.batched(actions, EPISODE_TICKS, strict=True)}
        print(f"{run.name}: {len(episodes)} distinct episodes", flush=True)
        if len(episodes) >= MIN_DISTINCT_EPISODES:
            break
    (run / ACTIONS).write_text(json.dumps(actions))
    with zipfile.ZipFile(archive_path, "x", zipfile.ZIP_LZMA) as archive:
        for path in sorted(run.rglob("*")):
            if path.is_file() and not path.name.startswith((".lock", "events.")):
                archive.write(path, path.relative_to(run))


def main():
    output_directory = DIRECTORY / f"format-{FORMAT_VERSION}"
    output_directory.mkdir(exist_ok=True)
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        for dimension, name in enumerate(("apple.xml", "dimension.xml")):
            (directory / name).write_text(MISSION_XML.format(dimension=dimension))
        for name in RUNS:
            if not (archive_path := output_directory / f"{name}.zip").exists():
                store_run(name, directory, archive_path)


if __name__ == "__main__":
    main()
