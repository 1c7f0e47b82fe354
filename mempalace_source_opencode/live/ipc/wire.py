"""Lines of JSON on loopback. Each side first shows a secret from a file that only the user can read."""

import hmac
import json
import secrets
import socket
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec

from ...support.atomic import read_bytes
from .installation import Installation

LOOPBACK = "127.0.0.1"
GREETING_SECONDS = 5


class Address(msgspec.Struct, frozen=True):
    port: int
    pid: int
    token: str = msgspec.field(default_factory=secrets.token_hex)
    # A killed worker leaves its address behind, and any program may then take the port.
    proof: str = msgspec.field(default_factory=secrets.token_hex)


def address_file(installation: Installation) -> Path:
    return installation.folder / "address.json"


def read_address(installation: Installation) -> Address:
    try:
        return msgspec.json.decode(read_bytes(address_file(installation)), type=Address)
    except msgspec.DecodeError as error:
        raise ConnectionError("the worker's address is damaged") from error


def encode_line(value: object) -> bytes:
    # Unlike msgspec, json carries the lone surrogates that JavaScript strings can hold.
    return json.dumps(msgspec.to_builtins(value)).encode() + b"\n"


class Line:
    """One connection. Every failure is an OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._reader = cast(BinaryIO, connection.makefile("rb"))
        connection.settimeout(GREETING_SECONDS)

    @classmethod
    def to_worker(cls, installation: Installation) -> "Line":
        address = read_address(installation)
        line = cls(socket.create_connection((LOOPBACK, address.port), GREETING_SECONDS))
        line.send(address.token)
        line.expect(address.proof)
        return line

    def expect(self, secret: str) -> None:
        expected = encode_line(secret)
        if not hmac.compare_digest(self._reader.readline(len(expected)), expected):
            self.close()
            raise ConnectionRefusedError("wrong token")
        self._socket.settimeout(None)

    def send(self, value: object) -> None:
        self._socket.sendall(encode_line(value))

    def receive(self) -> Any:
        if not (line := self._reader.readline()).endswith(b"\n"):
            raise ConnectionResetError("the connection was closed")
        return json.loads(line)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()
