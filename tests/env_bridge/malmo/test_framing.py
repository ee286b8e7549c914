import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env_bridge.malmo.framing import MessageReader, add_length_prefix


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=40), max_size=5), st.integers(1, 9))
def test_messages_are_reassembled_from_any_chunk_size(payloads, chunk_size):
    stream = b"".join(map(add_length_prefix, payloads))
    sender, receiver = socket.socketpair()
    with sender, receiver:
        receiver.setblocking(False)
        reader, received = MessageReader(receiver), []
        for start in range(0, len(stream), chunk_size):
            sender.sendall(stream[start : start + chunk_size])
            received += reader.read_messages()
    assert received == payloads


def test_an_oversized_length_is_rejected_before_allocation():
    sender, receiver = socket.socketpair()
    with sender, receiver, pytest.raises(ValueError, match="bytes"):
        sender.sendall(b"HTTP/1.1 400")
        MessageReader(receiver).read_messages()
