"""The releases that are pinned, and their sources and binaries."""

import subprocess
import tempfile
from pathlib import Path

from ..processes import ROOT, run

FIXTURES = ROOT / "Tests/Released"


def pinned() -> list[str]:
    """Abbreviated commits, oldest first."""
    return (FIXTURES / "commits.txt").read_text().split()


def abbreviated(commit: str) -> str:
    found = run("git", "rev-parse", "--verify", "--short=7", commit + "^{commit}", cwd=ROOT, check=False).strip()
    if not found:
        raise SystemExit(f"this clone has no commit {commit}; a shallow one needs `git fetch --unshallow`")
    return found


def sources(commit: str) -> Path:
    """The commit's files, kept under .build."""
    directory = ROOT / ".build/released" / abbreviated(commit)
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        # Renamed when whole, so that an interrupted run leaves nothing to be mistaken for it.
        partial = Path(tempfile.mkdtemp(dir=directory.parent))
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "-x", "-C", partial], input=archive, check=True)
        partial.rename(directory)
    return directory


def build(commit: str) -> str:
    """The commit's release binary, built once by its own script."""
    directory = sources(commit)
    binary = directory / ".build/release/attestgate"
    if not binary.exists():
        subprocess.run([directory / "scripts/build"], check=True)
    return str(binary)
