"""The resident's socket on Linux and macOS."""

import os
import select
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

assert sys.platform != "win32"

_MAX_PATH = 103  # of a socket, on macOS


class Stream:
    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected

    def receive(self, seconds: float | None) -> bytes:
        try:
            if seconds is None or select.select([self._socket], [], [], max(seconds, 0))[0]:
                return self._socket.recv(1 << 18)
        except (OSError, ValueError):  # reset by the peer, or closed by another thread
            return b""
        raise TimeoutError

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


class Listener:
    """Only one process at a time has a place. The others get BlockingIOError."""

    def __init__(self, place: str) -> None:
        import fcntl  # callers need none

        _require_private(place)
        self._place = place
        self._lock = os.open(place + ".json", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with suppress(FileNotFoundError):
            os.unlink(place + ".sock")  # of one that was killed
        self._socket = socket.socket(socket.AF_UNIX)
        _at(place, self._socket.bind)
        os.chmod(place + ".sock", 0o600)
        self._socket.listen(socket.SOMAXCONN)

    def accept(self) -> Stream:
        return Stream(self._socket.accept()[0])


def dial(place: str) -> Stream:
    _require_private(place)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(1)
        _at(place, connection.connect)
        connection.settimeout(None)
    except OSError:
        connection.close()
        raise
    return Stream(connection)


def _require_private(place: str) -> None:
    folder = os.stat(os.path.dirname(place))
    if folder.st_uid != os.geteuid() or folder.st_mode & 0o077:
        raise PermissionError(f"{os.path.dirname(place)} is not this user's alone")


def _at(place: str, use: Callable[[str], None]) -> None:
    """A path that is too long for a socket is reached from its folder."""
    path = place + ".sock"
    if len(os.fsencode(path)) <= _MAX_PATH:
        use(path)
        return
    here = os.open(".", os.O_RDONLY)
    try:
        os.chdir(os.path.dirname(path))
        use(os.path.basename(path))
    finally:
        os.fchdir(here)
        os.close(here)
