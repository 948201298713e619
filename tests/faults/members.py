"""The members' processes, directories and clocks."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from . import network
from .checks import require

Doc = dict[str, Any]
ERASE_WITHIN = 8
PATIENCE = 90


def eventually(what: str, holds: Callable[[], object]) -> None:
    end, cause = time.monotonic() + PATIENCE, None
    while time.monotonic() < end:
        try:
            if holds():
                return
        except PyMongoError as error:
            cause = error
        time.sleep(0.2)
    require(False, f"not within {PATIENCE} s: {what} (last error: {cause})")


class Members:
    """There is one more than the roster has, to replace another with."""

    def __init__(self, ebb: str, folder: Path, count: int) -> None:
        self.ebb, self.folder = ebb, folder
        self.roster, self.spare = list(range(count)), count
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        # The program `faketime` fixes the offset, so only its library is taken.
        asked = ["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
        self.faketime = subprocess.check_output(asked, text=True).strip()
        for member in range(count + 1):
            self.set_clock(member, 0)
        self.client = self.connect(replicaSet="rs")

    def connect(self, member: int | None = None, **options: Any) -> MongoClient[Doc]:
        hosts = [network.host(each) for each in (self.roster if member is None else [member])]
        limits: Doc = {"socketTimeoutMS": 5000, "connectTimeoutMS": 3000, "serverSelectionTimeoutMS": 10000}
        return MongoClient(hosts, directConnection=member is not None, tz_aware=True, **(limits | options))

    def directory(self, member: int) -> Path:
        return self.folder / f"{member}"

    def set_clock(self, member: int, seconds: int) -> None:
        draft = self.folder / "offset"
        draft.write_text(f"{seconds:+}")
        draft.rename(self.folder / f"{member}.offset")

    def start(self, member: int) -> None:
        clock = [
            f"LD_PRELOAD={self.faketime}",
            f"FAKETIME_TIMESTAMP_FILE={self.folder}/{member}.offset",
            "FAKETIME_CACHE_DURATION=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
        ]
        serve = [self.ebb, "serve", str(self.directory(member)), "--erase-within", f"{ERASE_WITHIN}s"]
        serve += ["--bind", network.address(member), "--insecure", "--replica-set", "rs"]
        serve += ["--members", ",".join(map(network.host, self.roster))]
        with (self.folder / f"{member}.log").open("ab") as log:
            command = ["ip", "netns", "exec", network.namespace(member), "env", *clock, *serve]
            self.processes[member] = subprocess.Popen(command, stdout=log, stderr=log)

    def send(self, member: int, number: signal.Signals) -> None:
        process = self.processes[member]
        require(process.poll() is None, f"member {member} has stopped by itself")
        os.kill(process.pid, number)

    def stop(self, member: int, number: signal.Signals = signal.SIGKILL) -> None:
        self.send(member, number)
        status = self.processes[member].wait(PATIENCE)
        del self.processes[member]
        require(number == signal.SIGKILL or status == 0, f"member {member} ended with {status}")

    def wipe(self, member: int) -> None:
        shutil.rmtree(self.directory(member))

    def close(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()

    def primary(self) -> int | None:
        known = self.client.primary
        return next((it for it in self.roster if known and known[0] == network.address(it)), None)

    def await_health(self) -> None:
        """Until just the members on the roster vote, and all serve reads and have caught up."""

        def is_healthy() -> bool:
            for member, process in self.processes.items():
                require(process.poll() is None, f"member {member} has stopped by itself")
            listed = self.client.admin.command("replSetGetStatus")["members"]
            fit = [it["name"] for it in listed if it["votes"] and it["state"] <= 2 and it["lagMillis"] < 2000]
            return len(fit) == len(listed) and sorted(fit) == sorted(map(network.host, self.roster))

        # The status is up to this old, and may still show a member that has just been wiped.
        time.sleep(1.5)
        eventually("a healthy set", is_healthy)

    def files_hold(self, member: int, text: str) -> bool:
        def search() -> int:
            command = [self.ebb, "grep", str(self.directory(member)), text]
            return subprocess.run(command, check=False, capture_output=True).returncode

        # The status is 2 if a file went away during the search.
        status = next((it for it in (search() for _ in range(5)) if it != 2), 2)
        require(status in (0, 1), f"the files of member {member} cannot be searched")
        return status == 0
