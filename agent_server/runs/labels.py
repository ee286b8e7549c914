"""The file of a human expert's labels, which another run can import."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from agent_server.agents.expert import Situation
from agent_server.agents.label_queue import Label, LabelQuery
from agent_server.runs.files import VersionedModel
from agent_server.runs.folder import LABELS
from env_bridge.ticks import TaskSpec
from env_bridge.utils.errors import InputError


class LabelRecord(BaseModel):
    subgoal: str
    met: list[str]
    inventory: dict[str, Annotated[int, Field(ge=0, lt=2**15)]]
    position: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    reused: bool
    withdrawn: bool


class LabelFile(VersionedModel):
    KIND: ClassVar[str] = "label file"

    spec: TaskSpec
    entries: list[LabelRecord]


def write_labels(run_directory: Path, spec: TaskSpec, history: tuple[Label, ...]) -> None:
    observations = [label.query.situation for label in history]
    entries = [
        LabelRecord(
            subgoal=spec.subgoals[label.subgoal],
            met=[name for name, is_achieved in observation.met.items() if is_achieved],
            inventory=observation.inventory,
            position=observation.position,  # type: ignore[arg-type]
            reused=label.reused,
            withdrawn=label.withdrawn,
        )
        for label, observation in zip(history, observations, strict=True)
    ]
    frames = np.array([observation.frame for observation in observations], spec.observation.dtype)
    LabelFile(spec=spec, entries=entries).write(
        run_directory / LABELS, {"frames": frames.reshape(-1, *spec.observation.shape)}
    )


def read_labels(source: Path, spec: TaskSpec) -> tuple[Label, ...]:
    """From a run directory or a label file, whose mission must have the same subgoals, in any order."""
    path = source / LABELS if source.is_dir() else source
    if not path.is_file():
        raise InputError(f"{source} holds no labels; give the directory of a run with --expert human")
    stored, arrays = LabelFile.read(path)
    stored_spec, subgoals = stored.spec, set(spec.subgoals)
    if (set(stored_spec.subgoals), stored_spec.items, stored_spec.view) != (subgoals, spec.items, spec.view):
        raise InputError(
            f"the labels in {source} are for {_format_spec(stored_spec)}, and this is {_format_spec(spec)}"
        )
    frames = arrays.get("frames", np.zeros(0))
    expected_shape = (len(stored.entries), *spec.observation.shape)
    has_all_frames = frames.dtype == spec.observation.dtype and frames.shape == expected_shape
    if not has_all_frames or any(entry.subgoal not in subgoals - set(entry.met) for entry in stored.entries):
        raise InputError(f"{path} is damaged: a label lacks its frame, or names no unmet subgoal")
    return tuple(
        _restore_label(entry, frame, spec) for entry, frame in zip(stored.entries, frames, strict=True)
    )


def _restore_label(entry: LabelRecord, frame: np.ndarray, spec: TaskSpec) -> Label:
    met = {name: name in entry.met for name in spec.subgoals}
    inventory = {item: entry.inventory.get(item, 0) for item in spec.items}
    query = LabelQuery(Situation(frame, met, inventory, entry.position))
    return Label(query, spec.subgoals.index(entry.subgoal), entry.reused, entry.withdrawn)


def _format_spec(spec: TaskSpec) -> str:
    return f"{spec.mission} ({spec.view}; subgoals {list(spec.subgoals)}; items {list(spec.items)})"
