"""Fits a mission to the subgoals, items and actions of a stored run, for which its networks are shaped.

They differ if the release that wrote the run counted other rewards, or had only MarLO's actions.
"""

from dataclasses import replace

from env_bridge.mission.mission import Mission
from env_bridge.mission.subgoals import Subgoal, Success
from env_bridge.ticks import TaskSpec

SUCCESS_NAMES = ("goal", "success")  # the names of the success subgoal that the loader appends


def apply_stored_layout(mission: Mission, spec: TaskSpec) -> Mission:
    """Give the subgoals the stored names, aligned at the end. Extra subgoals are achieved from the start."""
    subgoal_names = spec.subgoals
    if (mission.items, mission.actions) != (spec.items, spec.actions):
        mission = replace(mission, items=spec.items, actions=mission.actions[: len(spec.actions)])
    if tuple(subgoal.name for subgoal in mission.subgoals) == subgoal_names:
        return mission
    subgoals = [subgoal for subgoal in mission.subgoals if subgoal.tests != (Success(),)]
    last_name = subgoal_names[-1] if subgoal_names else ""
    if last_name.rstrip("+") in SUCCESS_NAMES and all(subgoal.name != last_name for subgoal in subgoals):
        subgoals.append(Subgoal(last_name, (Success(),)))
    padded = [Subgoal("", (), required_count=0)] * len(subgoal_names) + subgoals
    aligned = zip(padded[len(subgoals) :], subgoal_names, strict=True)
    renamed = tuple(replace(subgoal, name=name) for subgoal, name in aligned)
    return replace(mission, subgoals=renamed)
