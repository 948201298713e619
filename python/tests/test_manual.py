"""The Python examples of the README and of the manual's two pages do what they show."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/cache.md", "docs/python.md"])
def test_the_examples_run_and_print_what_their_comments_say(page, run_script, tmp_path):
    script = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    shown = re.findall(r"print\(.*\)  # (.*)", script)

    assert shown and run_script(script).splitlines() == shown
    if "def test_" in script:
        (tmp_path / "again").mkdir()
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "../script.py"], cwd=tmp_path / "again", check=True
        )
