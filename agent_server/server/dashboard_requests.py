"""The requests with which a dashboard reads a run from another machine."""

from collections.abc import Callable

from agent_server.runs.folder import METRICS_CHUNK_BYTES, read_metrics_chunk
from agent_server.server.bridges import Bridge
from agent_server.server.requests import Fields, Request
from agent_server.server.run_writer import RunWriter
from env_bridge.transport.wire import BadMessageError, Message


def build_dashboard_requests(
    writer: RunWriter, list_bridges: Callable[[], list[Bridge]]
) -> dict[str, Request]:
    run_spec_json = writer.run_spec.model_dump_json().encode()

    def read_run_spec(message: Message) -> Fields:
        offset = _get_offset(message)
        return {"piece": run_spec_json[offset : offset + METRICS_CHUNK_BYTES]}

    def read_records(message: Message) -> Fields:
        return {"piece": read_metrics_chunk(writer.directory.path, _get_offset(message))}

    def get_snapshot(message: Message) -> Fields:
        number, env_index = message.get_field("bridge", int), message.get_field("env", int)
        bridge = next((bridge for bridge in list_bridges() if bridge.number == number), None)
        if bridge is None or not 0 <= env_index < bridge.env_count:
            raise BadMessageError(f"there is no environment {env_index} on a bridge {number}")
        bridge.snapshots.requested_env_index = env_index
        snapshot = bridge.snapshots.snapshot
        return {"glimpse": snapshot and snapshot.fields}

    return {
        "subject": Request(read_run_spec, slow=True),
        "records": Request(read_records, slow=True),
        "watch": Request(get_snapshot, slow=True),
    }


def _get_offset(message: Message) -> int:
    if not 0 <= (offset := message.get_field("offset", int)) < 2**62:
        raise BadMessageError(f"the message's 'offset' is out of range: {offset}")
    return offset
