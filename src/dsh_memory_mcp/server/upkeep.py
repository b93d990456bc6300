"""What a server does between calls."""

import threading
import time
from collections.abc import Callable

from dsh_memory_mcp.base import log
from dsh_memory_mcp.dream import schedule, unattended_dream
from dsh_memory_mcp.memory import Memory, indexing
from dsh_memory_mcp.provider import nodes

_HANDSHAKE_SECONDS = 0.5
_PAUSE_SECONDS = 30


class Upkeep:
    """Its threads are daemons: all that they do can be cut off and taken up again, so none delays the exit."""

    def __init__(self, open_memory: Callable[[], Memory]) -> None:
        self._open_memory = open_memory
        self._called = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        for work in (self._prepare, self._keep_vectors, self._keep_schedule, self._keep_heartbeat):
            threading.Thread(target=work, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._called.set()
        nodes.withdraw()

    def after_call(self) -> None:
        self._called.set()

    def _prepare(self) -> None:
        if not self._stopped.wait(_HANDSHAKE_SECONDS):
            self._attempt("preparing the index and the model", indexing.prepare)

    def _keep_vectors(self) -> None:
        self._called.wait()  # a server that nobody calls never loads the model
        while not self._stopped.is_set():
            self._called.clear()
            if not self._attempt("computing vectors", indexing.work_in_background):
                time.sleep(1)  # a burst of calls needs only one look
                self._called.wait(_PAUSE_SECONDS)

    def _keep_schedule(self) -> None:
        while not self._stopped.wait(_PAUSE_SECONDS):
            self._attempt("keeping the schedule", schedule.tick)
            self._attempt("starting a dream", unattended_dream.start_if_due)

    def _keep_heartbeat(self) -> None:
        pause = _HANDSHAKE_SECONDS
        while not self._stopped.wait(pause):
            self._attempt("publishing node status", nodes.publish)
            pause = nodes.HEARTBEAT_SECONDS

    def _attempt(self, what: str, work: Callable[[Memory], object]) -> object:
        try:
            return work(self._open_memory())
        except Exception as error:  # the next round may go better, and `lmemory doctor` shows the log
            log.error(f"{what} failed", error)
            return None
