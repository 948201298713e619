"""The clients' work. Each method is one step of a thread, and notes what it was told."""

import collections
import datetime
import itertools
import random
import time
from collections.abc import Callable

from pymongo import MongoClient, ReturnDocument, UpdateOne
from pymongo.client_session import ClientSession
from pymongo.errors import OperationFailure, PyMongoError

from .checks import Call, Hold, require
from .members import Doc

ACCOUNTS = 5
TOKEN_LIFE = datetime.timedelta(seconds=2)
HISTORY_LOST = 286
KEPT = "<kept>"
# So many regular expressions take several commits.
BULK = 40


def marker(era: int) -> str:
    return f"<token of era {era}>"


def in_future(span: datetime.timedelta) -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc) + span


class Counter:
    def __init__(self, client: MongoClient[Doc]) -> None:
        self.counters, self.tags = client.app.counters, itertools.count()
        self.calls: list[Call] = []
        self.counters.insert_many([{"_id": it, "n": 0, "recent": []} for it in ("single", "bulk")])

    @staticmethod
    def increment(tag: int) -> Doc:
        return {"$inc": {"n": 1}, "$push": {"recent": {"$each": [tag], "$slice": -4 * BULK}}}

    def step(self) -> None:
        start, increments, found = time.monotonic(), random.random() < 0.6, None
        try:
            if increments:
                change = self.increment(next(self.tags))
                found = self.counters.find_one_and_update(
                    {"_id": "single"}, change, return_document=ReturnDocument.AFTER
                )
            else:
                found = self.counters.find_one({"_id": "single"})
        finally:
            self.calls.append(Call(start, time.monotonic(), increments, found["n"] if found else None))
        require(
            found and len(set(found["recent"])) == len(found["recent"]), f"an increment was doubled: {found}"
        )

    def bulk_step(self) -> None:
        tags = [next(self.tags) for _ in range(BULK)]
        self.counters.bulk_write([UpdateOne({"_id": {"$regex": "^bulk"}}, self.increment(it)) for it in tags])
        recent = (self.counters.find_one({"_id": "bulk"}) or {})["recent"]
        require([it for it in recent if it in tags] == tags, f"a bulk of {tags} has left {recent}")


class Lock:
    def __init__(self, client: MongoClient[Doc]) -> None:
        self.locks, self.tags = client.app.locks, itertools.count()
        self.holds: list[Hold] = []
        # Attempts that are over. One without an answer may have taken the lock, or may yet.
        self.given_up: set[int] = set()
        self.locks.insert_one({"_id": 0, "owner": None, "fence": 0})

    def step(self) -> None:
        tag = next(self.tags)
        try:
            change = {"$set": {"owner": tag}, "$inc": {"fence": 1}}
            taken = self.locks.find_one_and_update({"_id": 0, "owner": None}, change)
            if taken:
                start = time.monotonic()
                time.sleep(0.02)
                self.holds.append(Hold(start, time.monotonic(), taken["fence"]))
                require(self.release(tag), "the lock was taken from its holder")
            elif (owner := (self.locks.find_one() or {})["owner"]) in self.given_up:
                self.release(owner)
        finally:
            self.given_up.add(tag)

    def release(self, owner: int) -> bool:
        return self.locks.update_one({"_id": 0, "owner": owner}, {"$set": {"owner": None}}).matched_count == 1


class Bank:
    def __init__(self, client: MongoClient[Doc]) -> None:
        self.client, self.accounts = client, client.app.accounts
        self.accounts.insert_many([{"_id": it, "sum": 0} for it in range(ACCOUNTS)])

    def step(self) -> None:
        def transfer(session: ClientSession) -> None:
            for account, amount in zip(random.sample(range(ACCOUNTS), 2), (-7, 7), strict=True):
                self.accounts.update_one({"_id": account}, {"$inc": {"sum": amount}}, session=session)
            sums = [it["sum"] for it in self.accounts.find(session=session)]
            require(len(sums) == ACCOUNTS and sum(sums) == 0, f"the accounts have {sums}")

        with self.client.start_session() as session:
            session.with_transaction(transfer)


class Ledger:
    """Inserts that live for a day, so that a clock which is a year ahead must not end them."""

    def __init__(self, client: MongoClient[Doc]) -> None:
        self.app, self.numbers = client.app, itertools.count()
        self.acknowledged: list[int] = []
        self.streams: list[list[int]] = [[]]
        self.resume_token: object = None
        self.app.ledger.create_index("until", expireAfterSeconds=0)

    def step(self) -> None:
        number = next(self.numbers)
        self.app.ledger.insert_one(
            {"_id": number, "until": in_future(datetime.timedelta(days=1)), "marker": KEPT}
        )
        self.acknowledged.append(number)

    def watch_step(self) -> None:
        """It watches the whole database, so the tokens are in the history too, and must be erased there."""
        token = self.resume_token if isinstance(self.resume_token, dict) else None
        try:
            with self.app.watch(resume_after=token, max_await_time_ms=200) as stream:
                end = time.monotonic() + 2
                while time.monotonic() < end:
                    event = stream.try_next()
                    if event and event["ns"]["coll"] == "ledger":
                        require(event["operationType"] == "insert", f"the ledger has changed: {event}")
                        self.streams[-1].append(event["documentKey"]["_id"])
                    self.resume_token = stream.resume_token
        except OperationFailure as error:
            if error.code == HISTORY_LOST:
                self.resume_token = None
                self.streams.append([])
            raise


class Tokens:
    """Documents that expire or are deleted. Those of one era share a marker, to be searched for."""

    def __init__(self, client: MongoClient[Doc]) -> None:
        self.tokens, self.numbers = client.app.tokens, itertools.count()
        self.era, self.working_in, self.erased_through = 0, 0, -1
        self.deleted: collections.deque[int] = collections.deque(maxlen=500)
        self.tokens.create_index("until", expireAfterSeconds=0)

    def step(self) -> None:
        if self.working_in < self.era:
            # Some of them were inserted, or not deleted, without an answer.
            self.tokens.delete_many({"era": self.working_in, "until": None})
            self.working_in += 1
        ended = {"$or": [{"_id": {"$in": list(self.deleted)}}, {"era": {"$lte": self.erased_through}}]}
        back = self.tokens.find_one(ended)
        require(back is None, f"a token is back: {back}")
        token = {"era": self.working_in, "marker": marker(self.working_in)}
        self.tokens.insert_one(token | {"_id": next(self.numbers), "until": in_future(TOKEN_LIFE)})
        number = next(self.numbers)
        self.tokens.insert_one(token | {"_id": number})
        require(self.tokens.find_one_and_delete({"_id": number}), f"the token {number} is lost")
        self.deleted.append(number)


class Worker:
    """Repeats a step. A call may fail in any of the ways that a fault explains."""

    # A lost primary, a member without data, a timeout, and what those do to cursors, retries and transactions.
    EXPECTED = frozenset({189, 10107, 13435, 13436, 91, 50, 43, 217, 251, 112, 290, HISTORY_LOST})

    def __init__(self, name: str, step: Callable[[], None], pause: float) -> None:
        self.name, self.step, self.pause = name, step, pause
        self.done = 0
        self.failures: collections.Counter[str] = collections.Counter()

    def run(self, goes_on: Callable[[], bool]) -> None:
        while goes_on():
            try:
                self.step()
                self.done += 1
            except PyMongoError as error:
                code = error.code if isinstance(error, OperationFailure) else None
                require(code is None or code in self.EXPECTED, f"{self.name} failed: {error}")
                self.failures[str(code or type(error).__name__)] += 1
            time.sleep(self.pause)
