"""What the history must be like. Times are those of the clients' one monotonic clock."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple


class Violation(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


class Call(NamedTuple):
    """An increment of the counter, or a read of it. The `value` is `None` if there was no answer."""

    start: float
    end: float
    increments: bool
    value: int | None


class Hold(NamedTuple):
    """From the answer that gave a client the lock, until it began to release it."""

    start: float
    end: float
    fence: int


def check_counter(calls: Sequence[Call]) -> None:
    """Linearizable: the order of the values is one that the calls' times allow."""
    answered = [(call, call.value) for call in calls if call.value is not None]
    given = [value for call, value in answered if call.increments]
    require(len(given) == len(set(given)), "two increments were given the same value")
    by_end = sorted(answered, key=lambda it: it[0].end)
    ends = [call.end for call, _ in by_end]
    highest = [0, *itertools.accumulate((value for _, value in by_end), max)]
    starts = sorted(call.start for call in calls if call.increments)
    for call, value in answered:
        earlier = highest[bisect.bisect_left(ends, call.start)]
        require(value >= earlier + call.increments, f"{call} came after a call that saw {earlier}")
        require(value <= bisect.bisect_right(starts, call.end), f"{call} saw more increments than had begun")


def check_lock(holds: Sequence[Hold]) -> None:
    for first, second in itertools.pairwise(sorted(holds)):
        require(first.end <= second.start, f"the lock had two holders: {first}, {second}")
        require(first.fence < second.fence, f"the fence did not rise: {first}, {second}")


def check_ledger(acknowledged: Sequence[int], stored: set[int], streams: Sequence[Sequence[int]]) -> None:
    """One client has inserted rising numbers. Each stream was resumed until the set ended it with an error."""
    lost = set(acknowledged) - stored
    require(not lost, f"acknowledged inserts are lost: {sorted(lost)[:10]}")
    known = set(acknowledged)
    for heard in streams:
        require(len(heard) == len(set(heard)), "a watcher heard of an insert twice")
        require(stored.issuperset(heard), "a watcher heard of an insert that is not stored")
        sure = [it for it in heard if it in known]
        first = bisect.bisect_left(acknowledged, sure[0]) if sure else 0
        require(
            sure == list(acknowledged[first : first + len(sure)]), "a watcher skipped or reordered inserts"
        )
