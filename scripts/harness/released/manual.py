"""The policies and commands that a release's manual shows."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

from ..processes import Workspace, run

# What an example that shows only part of a policy is completed with.
REQUIRED = {
    "upstreams": '{api: "http://127.0.0.1:9000"}',
    "apps": "{shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}",
    "routes": "[{path: /**}]",
}
# Stand-ins for the files that examples name, and that are no secrets.
NAMED_FILES = {
    "operations.json": '{"a": "mutation { transfer }"}',
    "teams/a.yaml": "routes: [{path: /team/**, upstream: api}]",
    "conf/a.yaml": "routes: [{path: /team/**, upstream: api}]",
}


def write_named_files(directory: Path) -> None:
    for name, text in NAMED_FILES.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)


def pages(sources: Path) -> list[Path]:
    return [sources / "README.md", *sorted(sources.glob("docs/**/*.md"))]


def examples(page: Path) -> list[str]:
    """Its YAML, whether in a block or in a file that a guide's command writes."""
    found = re.findall(r"```yaml\n(.*?)```|\.yaml <<'EOF'\n(.*?)^EOF", page.read_text(), re.DOTALL | re.MULTILINE)
    return [block or written for block, written in found if yaml.safe_load(block or written)]


def completed(example: str) -> str:
    shown = yaml.safe_load(example)
    needed = REQUIRED | ({"session": "{keys: [session.pem]}"} if "store" in shown else {})
    return example + "".join(f"{key}: {value}\n" for key, value in needed.items() if key not in shown)


def pin_examples(binary: str, sources: Path, directory: Path) -> None:
    """Keeps those that the release takes for a policy, and names the others, such as cases and Helm's values."""
    directory.mkdir()
    with Workspace() as aside:
        write_named_files(aside.path)
        for page in pages(sources):
            for number, text in enumerate(examples(page), 1):
                file = aside.write(f"{page.stem}-{number}.yaml", completed(text))
                if subprocess.run([binary, "check", "--no-secrets", "--policy", file], capture_output=True).returncode:
                    print(f"Left out example {number} of {page.name}, which is no policy by itself")
                else:
                    shutil.copy(file, directory)


def flags(binary: str, command: str) -> set[str]:
    """Those that the command's help names. Raises if there is no such command."""
    return set(re.findall(r"--[a-z][\w-]*", run(binary, *command.split(), "--help")))


def commands(binary: str, sources: Path) -> Iterator[str]:
    """Each command that the manual shows, with the flags that it shows for it."""
    names = re.findall(r"^  (\S+(?: \S+)?)  ", run(binary, "--help"), re.MULTILINE)
    offered = {name: flags(binary, name) for name in names}
    texts = [page.read_text() for page in pages(sources)]
    for name in names:
        mention = re.compile(rf"(attestgate |`){name}(?![\w-])|`{name.split()[0]}`")
        # A flag that no other command has may stand anywhere on the page. Any other must be in the same passage, or
        # in a section that calls the command by its second word.
        own = offered[name].difference(*(offered[other] for other in names if other != name))
        shown = set()
        for text in filter(mention.search, texts):
            for section in text.split("\n## ")[1:]:
                if " " in name and f"`{name.split()[1]}`" in section:
                    shown |= offered[name] & set(re.findall(r"`(--[\w-]+)", section))
            shown |= own & set(re.findall(r"`(--[\w-]+)", text))
            for passage in filter(mention.search, re.split(r"\n\n|\n(?=\||attestgate |- )", text)):
                shown |= offered[name] & set(re.findall(r"--[\w-]+", passage))
        if any(f"attestgate {name}" in text for text in texts):
            yield " ".join([name, *sorted(shown)])
