"""`examples/rate_limit.py` under gunicorn, which replaces its workers while they are busy."""

import http.client
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

LIMIT = 150


@pytest.fixture(params=[[], ["--preload"]], ids=["a worker owns the store", "the master owns it"])
def server(request, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--workers", "4", "--bind", f"fd://{listener.fileno()}"]
        command += [
            "--pythonpath",
            str(Path(__file__).parent.parent / "examples"),
            *request.param,
            "rate_limit:app",
        ]
        environment = {**os.environ, "LIMIT": str(LIMIT), "HOME": str(tmp_path)}
        with subprocess.Popen(command, cwd=tmp_path, env=environment, pass_fds=[listener.fileno()]) as master:
            yield master, listener.getsockname()[1]
            master.terminate()


def ask(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", "/")
    with connection.getresponse() as response:
        assert response.status in (200, 429)
        words = response.read().decode().split()
    return int(words[1].rstrip(",")), response.status, words[-1]


def test_four_workers_share_one_limit_exactly_across_a_reload(server):
    master, port = server
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(ask, [port] * 100))
        while len({worker for *_, worker in answers}) < 4:
            answers += clients.map(ask, [port] * 8)
        first_workers = {worker for *_, worker in answers}
        master.send_signal(signal.SIGHUP)
        while len(answers) < 2 * LIMIT or any(Path("/proc", worker).exists() for worker in first_workers):
            answers += clients.map(ask, [port] * 40)
        answers += clients.map(ask, [port] * 40)

    assert sorted(count for count, *_ in answers) == list(range(1, len(answers) + 1))
    assert sum(status == 200 for _, status, _ in answers) == LIMIT
    assert answers[-1][2] not in first_workers
