"""The framing of the mod's messages: a 4-byte big-endian length, then the payload."""

import socket
import struct

MAX_MESSAGE_BYTES = 64 << 20
_LENGTH_PREFIX = struct.Struct(">I")


def add_length_prefix(payload: bytes) -> bytes:
    return _LENGTH_PREFIX.pack(len(payload)) + payload


def decode_text(message: bytes | bytearray) -> str:
    """The mod encodes text in Java's default charset, whatever an XML declaration says: cp1252 on Windows."""
    try:
        return message.decode()
    except UnicodeDecodeError:
        return message.decode("cp1252", errors="replace")


class MessageReader:
    """Splits the byte stream of a non-blocking socket into length-prefixed messages."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.at_eof = False
        self._allocate_buffer(_LENGTH_PREFIX.size, is_prefix=True)

    def read_messages(self) -> list[bytearray]:
        """The messages that the available bytes complete. Raises ValueError above MAX_MESSAGE_BYTES."""
        messages = []
        while not self.at_eof:
            if self._offset < len(self._buffer):
                try:
                    byte_count = self.connection.recv_into(memoryview(self._buffer)[self._offset :])
                except BlockingIOError:
                    break
                except OSError:
                    byte_count = 0
                self._offset += byte_count
                self.at_eof = byte_count == 0
            elif self._is_prefix:
                (length,) = _LENGTH_PREFIX.unpack(self._buffer)
                if length > MAX_MESSAGE_BYTES:
                    raise ValueError(
                        f"message length is {length} bytes, expected at most {MAX_MESSAGE_BYTES}"
                    )
                self._allocate_buffer(length, is_prefix=False)
            else:
                messages.append(self._buffer)
                self._allocate_buffer(_LENGTH_PREFIX.size, is_prefix=True)
        return messages

    def _allocate_buffer(self, size: int, is_prefix: bool) -> None:
        self._buffer, self._offset, self._is_prefix = bytearray(size), 0, is_prefix
