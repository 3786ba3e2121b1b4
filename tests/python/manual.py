"""Finds the pages of the manual, and runs the Python examples of one."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from remote import servers

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
#: Its examples must keep working too.
FIRST_README = ROOT / "format/golden/release-1/source/README.md"
WALKTHROUGHS = [page for page in PAGES if page.parent.name == "walkthroughs"]


@contextlib.contextmanager
def environment_for(code):
    """The variables to run examples with. Those that use S3 get a server with an empty `bucket`."""
    if "s3://" not in code:
        yield dict(os.environ)
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.required_by_test(),
        servers.running_minio(Path(folder)) as port,
    ):
        servers.s3_client(port).create_bucket(Bucket="bucket")
        yield servers.client_environment(port, Path(folder))


def python_blocks(page):
    """The page's ```python blocks as one script, in which each line keeps its number."""
    lines, indent = [], None
    for line in Path(page).read_text().splitlines():
        fence = re.fullmatch(r"( *)```(\w*)\s*", line)
        lines.append("" if fence or indent is None else line[indent:])
        if fence:
            indent = len(fence[1]) if fence[2] == "python" else None
    return "\n".join(lines) + "\n"


def run_page(page, folder):
    """Runs the blocks in order in one process, in `folder`, and returns what they printed."""
    script = Path(folder, f"page_{Path(page).stem}.py")
    script.write_text(python_blocks(page))
    with environment_for(script.read_text()) as environment:
        command = [sys.executable, script]
        result = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
        )
    assert result.returncode == 0, f"{page}, by its own line numbers:\n{result.stderr}"
    return result.stdout
