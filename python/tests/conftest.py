import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def cache(ebbdb_store):
    return ebbdb_store.cache(durable=False)


@pytest.fixture
def clock(ebbdb_store):
    return ebbdb_store.clock


@pytest.fixture
def run_script(tmp_path):
    """Runs a program in a process of its own, in the test's directory, and gives what it prints."""

    def run(script):
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        command = [sys.executable, "script.py"]
        ended = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False
        )
        assert (ended.returncode, ended.stderr) == (0, "")
        return ended.stdout.strip()

    return run
