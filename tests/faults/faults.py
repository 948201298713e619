"""What is done to the set. A fault lasts as long as its `with` block."""

import contextlib
import random
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from pymongo.errors import PyMongoError

from . import network
from .members import Members, eventually

YEAR = 365 * 86400
Fault = Callable[[Members, int, random.Random], AbstractContextManager[None]]


def others(members: Members, victim: int) -> list[int]:
    return [it for it in members.roster if it != victim]


def partition(members: Members, victim: int, chance: random.Random) -> AbstractContextManager[None]:
    """The victim and any number of others on one side, and the rest on the other."""
    rest = others(members, victim)
    chance.shuffle(rest)
    count = chance.randrange(len(rest))
    ways = [(near, far) for near in [victim, *rest[:count]] for far in rest[count:]]
    return network.dropping(ways + [(far, near) for near, far in ways])


def bridge(members: Members, victim: int, chance: random.Random) -> AbstractContextManager[None]:
    """Two members lose each other, and the rest reach both."""
    other = chance.choice(others(members, victim))
    return network.dropping([(victim, other), (other, victim)])


def one_way(members: Members, victim: int, chance: random.Random) -> AbstractContextManager[None]:
    """The victim can call the others and not be called, or the reverse. Or so for all of its packets."""
    is_outward = chance.random() < 0.5
    ways = [(victim, it) if is_outward else (it, victim) for it in others(members, victim)]
    return network.dropping(ways, only_calls=chance.random() < 0.7)


@contextlib.contextmanager
def pause(members: Members, victim: int, _: random.Random) -> Iterator[None]:
    members.send(victim, signal.SIGSTOP)
    yield
    members.send(victim, signal.SIGCONT)


@contextlib.contextmanager
def kill(members: Members, victim: int, chance: random.Random) -> Iterator[None]:
    """Now and then a majority, or all."""
    rest = others(members, victim)
    victims = [victim, *chance.sample(rest, chance.choice([0, 0, 0, len(rest) // 2, len(rest)]))]
    for each in victims:
        members.stop(each)
    yield
    for each in victims:
        members.start(each)


@contextlib.contextmanager
def restart(members: Members, victim: int, _: random.Random) -> Iterator[None]:
    members.stop(victim, signal.SIGTERM)
    yield
    members.start(victim)


@contextlib.contextmanager
def step_down(members: Members, _victim: int, _: random.Random) -> Iterator[None]:
    with contextlib.suppress(PyMongoError):
        members.client.admin.command("replSetStepDown", 2, secondaryCatchUpPeriodSecs=2)
    yield


@contextlib.contextmanager
def skew(members: Members, victim: int, chance: random.Random) -> Iterator[None]:
    members.set_clock(victim, chance.choice([-1, 1]) * chance.choice([5, 90, YEAR]))
    yield
    members.set_clock(victim, 0)


@contextlib.contextmanager
def wipe(members: Members, victim: int, _: random.Random) -> Iterator[None]:
    members.stop(victim)
    members.wipe(victim)
    members.start(victim)
    yield


@contextlib.contextmanager
def replace(members: Members, victim: int, _: random.Random) -> Iterator[None]:
    """The spare takes the victim's place. The change goes on during whatever else is done."""
    newcomer = members.spare
    members.start(newcomer)
    hosts = [network.host(it) for it in [*others(members, victim), newcomer]]

    def reconfigure() -> bool:
        config = members.client.admin.command("replSetGetConfig")["config"]
        if [it["host"] for it in config["members"]] == hosts:
            return True
        config |= {"version": config["version"] + 1, "members": [{"host": it} for it in hosts]}
        members.client.admin.command("replSetReconfig", config, maxTimeMS=1)
        return False

    eventually("a new configuration", reconfigure)
    yield
    members.roster, members.spare = [*others(members, victim), newcomer], victim
    members.await_health()
    members.stop(victim)
    members.wipe(victim)


# Each round takes one fault of some of these groups, in this order. A change of members needs a healthy set.
OF_MEMBERSHIP: list[Fault] = [wipe, replace]
OF_CLOCKS: list[Fault] = [skew]
OF_THE_NETWORK: list[Fault] = [partition, bridge, one_way, one_way]
OF_PROCESSES: list[Fault] = [pause, kill, restart, step_down]
