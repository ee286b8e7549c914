"""The entries of the server's request table, and those that change the active policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agent_server.server.bridges import sanitize_text
from agent_server.server.policy_manager import PolicyManager
from env_bridge.transport.wire import Message

Fields = dict[str, Any]
MAX_SOURCE_LENGTH = 200


class Request(NamedTuple):
    handler: Callable[[Message], Fields]  # returns the reply's fields; an InputError refuses the request
    controls: bool = False  # requires a control key
    slow: bool = False  # runs on the control thread; any other request delays actions while it runs


def build_policy_requests(
    policies: PolicyManager, describe_active: Callable[[], Fields]
) -> dict[str, Request]:
    def make_request(change_policy: Callable[[Message], None]) -> Request:
        def handle_request(message: Message) -> Fields:
            change_policy(message)
            return {"live": describe_active()}

        return Request(handle_request, controls=True, slow=True)

    def push_policy(message: Message) -> None:
        source = sanitize_text(message.get_field("source", str), MAX_SOURCE_LENGTH)
        policies.push_policy(message.body.tobytes(), source)

    return {
        "list": Request(
            lambda _: {"live": describe_active(), "versions": policies.list_versions()}, slow=True
        ),
        "push": make_request(push_policy),
        "use": make_request(lambda message: policies.use_version(message.get_field("version", int))),
        "follow": make_request(lambda _: policies.follow_learner()),
        "rollback": make_request(lambda _: policies.roll_back()),
    }
