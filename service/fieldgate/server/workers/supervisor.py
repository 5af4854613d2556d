"""The parent of several workers. It decides which bundles they serve, adds up their metrics,
and replaces one that dies.
"""

import multiprocessing
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from fieldgate.bundle import Bundle
from fieldgate.engine.repository import Repository
from fieldgate.errors import BundleError, FieldgateError
from fieldgate.manifest import Manifest
from fieldgate.observe import instruments, logs, metrics
from fieldgate.server.page.rates import Rates
from fieldgate.server.settings import Settings
from fieldgate.server.workers.remote import ProcessGone, Remote, answer_calls
from fieldgate.server.workers.shared import Shared
from fieldgate.server.workers.worker import GRACE_SECONDS, Pipes, work

LOOK_SECONDS = 0.25  # so a worker that is killed takes no more than this of its counts with it
HUNG_SECONDS = 30
LOADING_SECONDS = 300
EXIT_SECONDS = 15  # beyond a worker's drain and grace

_spawn = multiprocessing.get_context("spawn")


class Child:
    def __init__(self, supervisor: "Supervisor", listener: socket.socket) -> None:
        self.listener = listener
        shared = supervisor.shared
        ours, theirs = map(Pipes._make, zip(*(_spawn.Pipe() for _ in Pipes._fields), strict=True))
        common = shared.started, shared.audit_folder, shared.state_file
        arguments = supervisor.settings, listener, theirs, common
        self.process = _spawn.Process(target=work, args=arguments)
        self.process.start()
        for pipe in theirs:
            pipe.close()
        self.models = Remote(ours.models, LOADING_SECONDS)
        self.reports = Remote(ours.reports, HUNG_SECONDS)
        self.numbers: instruments.Snapshot = {}
        answer_calls(supervisor, ours.metrics)

    def is_sound(self) -> bool:
        """Also takes its latest numbers."""
        try:
            healthy, self.numbers = self.reports.report()
        except ProcessGone:
            return False
        return bool(healthy)


class Supervisor:
    def __init__(self, settings: Settings, listeners: list[socket.socket]) -> None:
        self.settings = settings
        self._listeners = listeners
        self.shared = Shared.create(settings, settings.port)
        self._children: list[Child] = []
        self._served: dict[str, Bundle[Manifest]] = {}
        self._prepared: dict[str, Bundle[Manifest]] = {}
        self._of_the_dead: instruments.Snapshot = {}
        self._changing = threading.RLock()  # the bundles, or the children
        self._measuring = threading.Lock()  # so that no sum is ever less than an earlier one
        self._stop = threading.Event()
        self._rates = Rates(self.measure)
        self.recent = self._rates.read

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for listener in self._listeners:
            listener.close()
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + self.settings.drain_seconds + GRACE_SECONDS + EXIT_SECONDS
        for child in self._children:
            child.process.join(max(0, deadline - time.monotonic()))
            child.process.kill()
        self.shared.held.close()

    def start(self) -> dict[str, str]:
        """Raises unless every worker can run every bundle. Returns the versions."""
        self._children += (Child(self, listener) for listener in self._listeners)
        repository = Repository(self.settings.models, self)
        repository.load_all()
        for child in self._children:
            child.models.begin()
        self.shared.announce()
        repository.watch(self.settings.reload_seconds, self._stop)
        self._rates.watch(self._stop)
        return self._versions()

    def supervise(self) -> None:
        while True:
            time.sleep(LOOK_SECONDS)
            for index, child in enumerate(self._children):
                with self._measuring:
                    is_sound = child.is_sound()
                if not is_sound:
                    self._replace(index, child)

    def prepare(self, bundle: Bundle[Manifest]) -> None:
        with self._changing, ThreadPoolExecutor(len(self._children)) as pool:
            try:
                list(pool.map(lambda child: child.models.prepare(bundle), self._children))
            except ProcessGone as error:
                raise BundleError(f"a worker died while loading {bundle.manifest.name}") from error
            self._prepared[bundle.manifest.name] = bundle

    def publish(self, versions: dict[str, str]) -> None:
        with self._changing:
            loaded = [*self._served.values(), *self._prepared.values()]
            known = {(each.manifest.name, each.manifest.version): each for each in loaded}
            self._served = {name: known[name, version] for name, version in versions.items()}
            self._prepared = {}
            for child in self._children:
                with suppress(ProcessGone):  # its replacement gets these versions
                    child.models.publish(versions)

    def measure(self) -> instruments.Snapshot:
        with self._measuring:
            for child in self._children:
                child.is_sound()
            living = [child.numbers for child in self._children]
            return instruments.merged([instruments.snapshot(), self._of_the_dead, *living])

    def _versions(self) -> dict[str, str]:
        return {name: bundle.manifest.version for name, bundle in sorted(self._served.items())}

    def _replace(self, index: int, old: Child) -> None:
        """The new worker gets the bundles from memory, whatever their folders hold by now."""
        old.process.join(LOOK_SECONDS)
        status = old.process.exitcode
        pid = old.process.pid
        old.process.terminate()  # one whose inference has stopped can still answer with 503
        old.process.join(1)
        old.process.kill()
        old.process.join()
        cause = "stopped working" if status is None else f"ended with status {status}"
        metrics.WORKER_DEATHS.add()
        logs.error("worker died", f"worker {pid} {cause}; starting another", pid=pid, status=status)
        with self._changing:
            new = Child(self, old.listener)
            with self._measuring:
                left = instruments.without_gauges(old.numbers)
                self._of_the_dead = instruments.merged([self._of_the_dead, left])
                self._children[index] = new
            try:
                for bundle in self._served.values():
                    new.models.prepare(bundle)
                new.models.publish(self._versions())
                for bundle in self._prepared.values():
                    new.models.prepare(bundle)
                new.models.begin()
            except ProcessGone:
                pass  # it is replaced in its turn
            except FieldgateError as error:
                logs.error("worker failed", f"stopping, since a new worker cannot start: {error}")
                sys.exit(1)
