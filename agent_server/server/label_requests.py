"""The requests with which a human expert, or a script, labels the agent's queries."""

from dataclasses import replace
from pathlib import Path

from agent_server.agents.interface import SupportsLabelQueue
from agent_server.agents.label_queue import Label, LabelQuery
from agent_server.runs.folder import LABELS
from agent_server.runs.labels import read_labels, write_labels
from agent_server.server.requests import Fields, Request
from agent_server.server.run_writer import RunWriter
from env_bridge.transport.wire import Message
from env_bridge.utils.errors import InputError

MAX_LISTED_LABELS = 16


def build_label_requests(agent: object, writer: RunWriter) -> dict[str, Request]:
    """Also loads the initial labels into the agent: the run's own, and those of `settings.labels`."""
    run_directory, spec, settings = writer.directory.path, writer.run_spec.spec, writer.settings
    queue = agent.label_queue if isinstance(agent, SupportsLabelQueue) else None
    if queue is None:
        raise InputError(
            "--expert human needs a learning hg-dagger-dqn or hg-dagger-drqn, which query an expert"
        )

    def store_history(history: tuple[Label, ...]) -> None:
        write_labels(run_directory, spec, history)
        queue.history = history

    run_labels = read_labels(run_directory, spec) if (run_directory / LABELS).exists() else ()
    known_ids = {label.query.id for label in run_labels}
    # Imported labels are copied into the run, so a resume does not need their source.
    is_source_deleted = run_labels and not Path(settings.labels).exists()
    imported = read_labels(Path(settings.labels), spec) if settings.labels and not is_source_deleted else ()
    new_labels = (label for label in imported if not label.withdrawn and label.query.id not in known_ids)
    store_history((*(replace(label, reused=True) for label in new_labels), *run_labels))

    def describe_queue(_: Message) -> Fields:
        queries, labels, doubted_choices = queue.list_pending_queries(), queue.labels, queue.doubted
        doubted_labels = [label for label in labels if label.choice in doubted_choices][-MAX_LISTED_LABELS:]
        return {
            "question": _describe_query(queries[0]) if queries else None,
            "waiting": len(queries),
            "labelled": len(labels),
            "labels": [
                _describe_query(label.query)
                | {"subgoal": spec.subgoals[label.subgoal], "doubted": label in doubted_labels}
                for label in labels
                if label in doubted_labels or label in labels[-MAX_LISTED_LABELS:]
            ],
        }

    def add_label(message: Message) -> Fields:
        store_history(
            queue.build_history_with_label(message.get_field("id", str), message.get_field("subgoal", str))
        )
        return describe_queue(message)

    def withdraw_label(message: Message) -> Fields:
        store_history(queue.build_history_with_withdrawal(message.get_field("id", str)))
        return describe_queue(message)

    return {
        "questions": Request(describe_queue, slow=True),
        "label": Request(add_label, controls=True, slow=True),
        "unlabel": Request(withdraw_label, controls=True, slow=True),
    }


def _describe_query(query: LabelQuery) -> Fields:
    observation = query.situation
    return {
        "id": query.id,
        "frame": observation.frame.tobytes(),
        "met": list(observation.met.values()),
        "inventory": observation.inventory,
        "position": observation.position,
    }
