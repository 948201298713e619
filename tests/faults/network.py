"""A network namespace for each member. This process has its own, and is the router between them."""

import contextlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

PORT = 27017


def ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)


def address(member: int) -> str:
    return f"10.77.{member}.2"


def host(member: int) -> str:
    return f"{address(member)}:{PORT}"


def namespace(member: int) -> str:
    return f"ebb-{os.getpid()}-{member}"


@contextlib.contextmanager
def namespaces(count: int) -> Iterator[None]:
    ip("link", "set", "lo", "up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    with contextlib.ExitStack() as stack:
        for member in range(count):
            name, link, router = namespace(member), f"to{member}", f"10.77.{member}.1"
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            ip("link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", name)
            ip("address", "add", f"{router}/24", "dev", link)
            ip("link", "set", link, "up")
            ip("-n", name, "address", "add", f"{address(member)}/24", "dev", "eth0")
            ip("-n", name, "link", "set", "lo", "up")
            ip("-n", name, "link", "set", "eth0", "up")
            ip("-n", name, "route", "add", "default", "via", router)
        yield


@contextlib.contextmanager
def dropping(ways: Iterable[tuple[int, int]], only_calls: bool = False) -> Iterator[None]:
    """Silently drops the packets from one member to another. With `only_calls` its answers still pass."""
    port = ["ipproto", "tcp", "dport", str(PORT)] if only_calls else []
    with contextlib.ExitStack() as stack:
        for source, target in ways:
            rule = ["from", address(source), "to", address(target), *port, "blackhole"]
            ip("rule", "add", *rule)
            stack.callback(ip, "rule", "delete", *rule)
        yield
