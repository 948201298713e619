"""Runs a replica set in network namespaces under random faults, and checks what its clients were told.

Needs Linux, root, `ip`, `faketime` and pymongo. Nothing leaves the namespaces that it makes.
"""

import argparse
import collections
import contextlib
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from . import checks, clients, faults, network
from .checks import require
from .members import ERASE_WITHIN, Members, eventually

ROUNDS_BETWEEN_CALMS = 8


class Trial:
    def __init__(self, members: Members, seed: int) -> None:
        self.members, self.chance, self.began = members, random.Random(seed), time.monotonic()
        self.injected: collections.Counter[str] = collections.Counter()
        client = members.connect(replicaSet="rs")
        self.counter, self.lock, bank = clients.Counter(client), clients.Lock(client), clients.Bank(client)
        self.ledger, self.tokens = clients.Ledger(client), clients.Tokens(client)
        shared = {"counter": self.counter.step, "lock": self.lock.step, "transfer": bank.step}
        single = {"bulk": self.counter.bulk_step, "ledger": self.ledger.step, "tokens": self.tokens.step}
        steps = [*shared.items(), *shared.items(), *single.items(), ("watcher", self.ledger.watch_step)]
        self.workers = [clients.Worker(name, step, 0.3 if name == "bulk" else 0.04) for name, step in steps]
        self.running: list[Future[None]] = []

    def say(self, text: str) -> None:
        print(
            f"{time.strftime('%T', time.gmtime())} {time.monotonic() - self.began:5.0f} s  {text}", flush=True
        )

    def run(self, seconds: float) -> None:
        has_ended = threading.Event()
        with ThreadPoolExecutor(len(self.workers)) as pool:
            self.running = [pool.submit(it.run, lambda: not has_ended.is_set()) for it in self.workers]
            try:
                while (left := self.began + seconds - time.monotonic()) > 0:
                    for _ in range(min(ROUNDS_BETWEEN_CALMS, 1 + int(left / 10))):
                        self.disturb()
                    self.calm()
            finally:
                has_ended.set()
        self.check_workers()
        self.check_history()

    def check_workers(self) -> None:
        for worker in self.running:
            if worker.done():
                worker.result()

    def disturb(self) -> None:
        members, chance = self.members, self.chance
        groups = [faults.OF_CLOCKS, faults.OF_THE_NETWORK, faults.OF_PROCESSES]
        chosen = [it for it in groups if chance.random() < 0.45] or [chance.choice(groups)]
        if chance.random() < 0.2:
            members.await_health()
            chosen.insert(0, faults.OF_MEMBERSHIP)
        with contextlib.ExitStack() as stack:
            for fault in map(chance.choice, chosen):
                primary = members.primary()
                victim = (
                    primary
                    if primary is not None and chance.random() < 0.6
                    else chance.choice(members.roster)
                )
                self.say(f"{fault.__name__} {victim}{', the primary' if victim == primary else ''}")
                self.injected[fault.__name__] += 1
                stack.enter_context(fault(members, victim, chance))
                time.sleep(chance.uniform(0, 1.5))
            time.sleep(chance.uniform(1, 6))
        time.sleep(chance.uniform(0.5, 3))
        self.check_workers()

    def calm(self) -> None:
        """Without faults every client gets on, and what has ended is erased in time on every member."""
        self.members.await_health()
        done, tokens = [it.done for it in self.workers], self.tokens
        tokens.era += 1

        def all_get_on() -> bool:
            self.check_workers()
            return tokens.working_in == tokens.era and all(
                it.done > n for it, n in zip(self.workers, done, strict=True)
            )

        eventually("every client gets on", all_get_on)
        time.sleep(clients.TOKEN_LIFE.total_seconds() + ERASE_WITHIN)
        for member in self.members.roster:
            require(self.members.files_hold(member, clients.KEPT), f"the search finds nothing on {member}")
            ended = clients.marker(tokens.era - 1)
            require(not self.members.files_hold(member, ended), f"member {member} has not erased {ended}")
        tokens.erased_through = tokens.era - 1
        self.say(f"calm, and era {tokens.erased_through} is erased")

    def check_history(self) -> None:
        def contents(member: int) -> list[object]:
            with self.members.connect(member) as client:
                return [
                    list(client.app[it].find(sort=[("_id", 1)]))
                    for it in ("counters", "locks", "accounts", "ledger")
                ]

        first, *rest = self.members.roster
        eventually("the same contents", lambda: all(contents(it) == contents(first) for it in rest))
        checks.check_counter(self.counter.calls)
        checks.check_lock(self.lock.holds)
        stored = set(self.members.client.app.ledger.distinct("_id"))
        checks.check_ledger(self.ledger.acknowledged, stored, self.ledger.streams)
        heard = sum(map(len, self.ledger.streams))
        require(heard and self.lock.holds, "the watcher heard nothing, or nobody held the lock")
        for worker in self.workers:
            print(f"{worker.name}: {worker.done} steps, and the failures {dict(worker.failures)}")
        print(f"{len(self.lock.holds)} holds of the lock; {heard} of {len(stored)} inserts heard of")
        self.say(f"clean, after {self.injected.total()} faults: {dict(self.injected)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m faults", description=__doc__)
    parser.add_argument("--ebb", type=Path, default=Path("target/release/ebb"))
    parser.add_argument("--members", type=int, choices=(3, 5), default=3)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0, help="chooses the faults, but not their timing")
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.unshared:
        os.execvp("unshare", ["unshare", "--net", *sys.orig_argv, "--unshared"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="ebb-faults-"))
    print(f"After a failure, the members' files and logs stay in {folder}", flush=True)
    with network.namespaces(given.members + 1):
        members = Members(str(given.ebb.resolve()), folder, given.members)
        with contextlib.closing(members):
            for member in members.roster:
                members.start(member)
            members.await_health()
            Trial(members, given.seed).run(60 * given.minutes)
    shutil.rmtree(folder)


main()
