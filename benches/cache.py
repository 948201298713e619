#!/usr/bin/env python3
"""The cache from Python, beside diskcache and Valkey. It prints a JSON line for each figure.

Needs the packages ebbdb, diskcache and valkey[libvalkey]. Each store has a fresh directory for each workload.
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import diskcache  # type: ignore[import-untyped]
import ebbdb
import valkey

LIFETIME_SECONDS = 3600
# The size of a value, and how many entries a store begins with.
SIZES = {100: 100_000, 50_000: 2_000}
HIT_RATE_LIMIT, HIT_RATE_KEYS, HIT_RATE_REQUESTS, HIT_RATE_BYTES = 32_000_000, 200_000, 400_000, 1000
FORK = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Place:
    """One store in one directory. The three have `get(key)` and `set(key, value, seconds)` alike."""

    store: str
    directory: str
    is_synced: bool

    def open(self) -> Any:
        if self.store == "ebbdb":
            return ebbdb.Cache(self.directory, durable=self.is_synced)
        if self.store == "valkey":
            return valkey.Valkey(unix_socket_path=f"{self.directory}/socket")
        # By default it does not sync, and never syncs the files that it makes for large values.
        synced = {"sqlite_synchronous": 2, "disk_min_file_size": 1 << 30}
        return diskcache.Cache(self.directory, **(synced if self.is_synced else {}))


@contextlib.contextmanager
def filled(store: str, size: int, is_synced: bool, arguments: argparse.Namespace) -> Iterator[Place]:
    with tempfile.TemporaryDirectory(dir=arguments.data) as directory, contextlib.ExitStack() as ending:
        place = Place(store, directory, is_synced)
        if store == "valkey":
            options = (
                f"--port 0 --unixsocket {directory}/socket --dir {directory} --appendonly yes --appendfsync"
            )
            command = [
                arguments.valkey,
                *options.split(),
                "always" if is_synced else "everysec",
                "--save",
                "",
            ]
            server = ending.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            ending.callback(server.kill)
            while not Path(directory, "socket").exists():
                time.sleep(0.01)
        with place.open() as cache:
            for number in range(SIZES[size]):
                cache.set(f"key:{number}", random.randbytes(size), LIFETIME_SECONDS)
        os.sync()
        yield place


def work(
    place: Place, size: int, writes: float, seconds: float, start: Barrier, rates: "SimpleQueue[float]"
) -> None:
    """Calls at random keys, of which the share `writes` are sets. No two values are the same."""
    keys = [f"key:{random.randrange(SIZES[size])}" for _ in range(200_000)]
    calls = itertools.cycle([(key, random.random() < writes) for key in keys])
    noise, done = random.randbytes(size + (1 << 20)), 0
    with place.open() as cache:
        start.wait()
        began = time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            for number, (key, is_write) in enumerate(itertools.islice(calls, 50), done):
                if is_write:
                    offset = number % (1 << 20)
                    cache.set(key, noise[offset : offset + size], LIFETIME_SECONDS)
                # diskcache can miss a large value while another process replaces its file.
                elif len(cache.get(key) or b"") != size and place.store != "diskcache":
                    start.abort()
                    raise AssertionError(f"{key} is missing, or has another size")
            done += 50
        rates.put(done / elapsed)
        start.wait()


def rates_of(place: Place, size: int, writes: float, processes: int, seconds: float) -> list[float]:
    start, rates = FORK.Barrier(processes), FORK.SimpleQueue()
    workers = [
        FORK.Process(target=work, args=(place, size, writes, seconds, start, rates)) for _ in range(processes)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    return [rates.get() for _ in workers]


def speed(store: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    for size in SIZES:
        for is_synced, mixes in [
            (False, {"get": 0.0, "mixed": 0.1, "set": 1.0}),
            (True, {"synced-set": 1.0}),
        ]:
            with filled(store, size, is_synced, arguments) as place:
                for (name, writes), processes in itertools.product(mixes.items(), [1, 4]):
                    rates = rates_of(place, size, writes, processes, arguments.secs)
                    yield {
                        "workload": f"{name}-{size}-{processes}",
                        "ops_s": round(sum(rates)),
                        "slowest_s": round(min(rates)),
                    }


def hit_rate(store: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Asks for keys by Zipf's law, and stores each that is missing. The first half only fills the cache."""
    chance = random.Random(1)
    weights = [rank**-0.9 for rank in range(1, HIT_RATE_KEYS + 1)]
    ranks = chance.choices(range(HIT_RATE_KEYS), weights, k=HIT_RATE_REQUESTS)
    makers: dict[str, Callable[[str], Any]] = {
        "ebbdb": lambda directory: ebbdb.Cache(directory, HIT_RATE_LIMIT, durable=False),
        "diskcache": lambda directory: diskcache.Cache(directory, size_limit=HIT_RATE_LIMIT),
    }
    hits, most, half = 0, 0, HIT_RATE_REQUESTS // 2
    with tempfile.TemporaryDirectory(dir=arguments.data) as directory, makers[store](directory) as cache:
        began = time.perf_counter()
        for number, rank in enumerate(ranks):
            if cache.get(f"key:{rank}") is None:
                cache.set(f"key:{rank}", chance.randbytes(HIT_RATE_BYTES), LIFETIME_SECONDS)
            elif number >= half:
                hits += 1
            if number % 1000 == 0:
                most = max(most, length_of(directory))
        rate = HIT_RATE_REQUESTS / (time.perf_counter() - began)
    yield {"workload": "hit-rate", "hits_pct": 100 * hits / half, "disk_mb": most / 1e6, "ops_s": round(rate)}


def length_of(directory: str) -> int:
    total = 0
    for file in Path(directory).iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="where the stores are made")
    parser.add_argument("--valkey", default="valkey-server", help="the server's program")
    parser.add_argument("--stores", default="ebbdb,diskcache,valkey")
    parser.add_argument("--secs", type=float, default=2, help="how long each workload runs")
    arguments = parser.parse_args()
    for store in arguments.stores.split(","):
        for result in itertools.chain(
            speed(store, arguments), hit_rate(store, arguments) if store != "valkey" else []
        ):
            print(json.dumps({"store": store, **result}), flush=True)


if __name__ == "__main__":
    main()
