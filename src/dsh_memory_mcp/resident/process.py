"""The resident's life: it claims its place, takes connections, and ends when it is no longer needed."""

import os
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from dsh_memory_mcp import __version__
from dsh_memory_mcp.resident import address
from dsh_memory_mcp.resident.channel import Channel, Listener, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from dsh_memory_mcp.resident.service import Service

IDLE_SECONDS = 600
_LOOK_SECONDS = 0.5
_LOOKS_BETWEEN_SCANS = 4
_ENDING_SECONDS = 10


class Resident:
    """It listens before it loads the rest of the program, so that callers who come together find one another."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._token = os.urandom(16).hex()
        self._service: Service | None = None
        self._loaded = threading.Event()
        self._ending = threading.Event()
        self._counting = threading.Lock()
        self._clients = Counter[str]()
        self._left_at = time.monotonic()

    def run(self, load: "Callable[[], Service]") -> None:
        try:
            listener = self._claim()
        except OSError as error:
            _tell_starter("taken" if isinstance(error, BlockingIOError) else "impossible")
            return
        _tell_starter("listening")
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=self._ending.set).start())
        sys.addaudithook(self._keep_home_deleted)
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()
        try:
            self._service = load()
            self._loaded.set()
            self._wait_for_the_end()
        finally:
            self._ending.set()
            self._withdraw()
            last_resort = threading.Timer(_ENDING_SECONDS, os._exit, [1])
            last_resort.daemon = True
            last_resort.start()
        if os.path.isdir(address.folder()):
            self._service.finish()

    def _claim(self) -> Listener:
        if address.place() != self._place:
            raise OSError("this is not the program that the caller runs")
        os.makedirs(os.path.dirname(address.folder()), 0o700, exist_ok=True)
        os.makedirs(address.folder(), 0o700, exist_ok=True)
        listener = Listener(self._place)
        # Clients end the whole tree of processes that they started.
        if sys.platform != "win32" and os.fork():
            os._exit(0)
        since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        with open(self._place + ".json", "wb") as file:
            file.write(encode({"pid": os.getpid(), "version": __version__, "since": since, "token": self._token}))
        return listener

    def _wait_for_the_end(self) -> None:
        looks = 0
        while not self._ending.wait(_LOOK_SECONDS) and self._has_place():
            looks += 1
            # Code that is loaded late would not fit what is running.
            if not looks % _LOOKS_BETWEEN_SCANS and address.place() != self._place:
                return
            with self._counting:
                if not self._clients.total() and time.monotonic() - self._left_at > IDLE_SECONDS:
                    self._ending.set()

    def _has_place(self) -> bool:
        return address.record(self._place).get("token") == self._token

    def _withdraw(self) -> None:
        """Unless a successor has the place already."""
        if self._has_place() or not os.path.exists(self._place + ".json"):
            for suffix in (".sock", ".json"):
                with suppress(OSError):
                    os.unlink(self._place + suffix)

    def _keep_home_deleted(self, event: str, _: object) -> None:
        """Work that is under way when the home is deleted would make its folders again, wherever in the code it is."""
        if event == "os.mkdir" and not os.path.isdir(os.path.dirname(self._place)):
            raise FileNotFoundError("the home was deleted")

    def _accept(self, listener: Listener) -> None:
        while True:
            try:
                threading.Thread(target=self._attend, args=[Channel(listener.accept())], daemon=True).start()
            except (OSError, RuntimeError):  # out of descriptors or threads, for now
                time.sleep(_LOOK_SECONDS)

    def _attend(self, channel: Channel) -> None:
        with channel:
            if self._ending.is_set():
                return
            channel.send({"token": self._token, "loaded": self._loaded.is_set(), "windows": self._clients["window"]})
            if not (opening := channel.receive()):
                return
            kind = str(opening.get("kind"))
            self._count(kind, 1)
            try:
                self._loaded.wait()
                assert self._service
                self._service.attend(channel, opening)
            finally:
                self._count(kind, -1)

    def _count(self, kind: str, change: int) -> None:
        with self._counting:
            self._clients[kind] += change
            self._left_at = time.monotonic()


def _tell_starter(outcome: str) -> None:
    """And let go of its pipe."""
    with suppress(OSError):  # a hook does not wait to hear it
        os.write(1, f"{outcome}\n".encode())
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.close(nowhere)
