"""The guides are two exercises. This pastes the commands of each into one shell, and compares what they print."""

import os
import re
import signal
import subprocess
import sysconfig

import pytest

from harness.processes import ROOT, SEARCH_PATH, is_listening

GUIDES = ROOT / "docs/guides"
PORTS = [5514, 6390, 8000, 8080, 8081, 9000, 9100, 9901, 9902]
FIRST_PAGES = ["protect-an-api.md", "develop.md"]
END_OF_STEP = "--- end of step ---"
STEP = re.compile(r"```sh\n(?P<commands>.*?)```\n(?:\n```text\n(?P<output>.*?)```)?", re.DOTALL)


def guides_in_order(first):
    pages = [GUIDES / first]
    while following := re.search(r"^Next: \[.*\]\((.*)\)", pages[-1].read_text(), re.MULTILINE):
        pages.append(GUIDES / following[1])
    return pages


def matches(expected, printed):
    """`…` stands for any text, and any run of white space for any other."""
    parts = [re.escape(" ".join(part.split())) for part in expected.split("…")]
    return re.fullmatch(".*?".join(parts), " ".join(printed.split())) is not None


def paste(steps, directory):
    """What each step printed. The shell stops at the first command that fails."""
    script = "".join(f"{step['commands']}echo '{END_OF_STEP}'\n" for step in steps)
    with (directory / "output").open("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=directory,
            env=os.environ
            | {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), SEARCH_PATH]), "XDG_STATE_HOME": str(directory)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        try:
            shell.wait(timeout=240)
        finally:
            if shell.returncode != 0:
                os.killpg(shell.pid, signal.SIGKILL)
    return (directory / "output").read_text().split(END_OF_STEP + "\n")


def test_every_guide_is_part_of_the_exercise():
    assert sorted(page for first in FIRST_PAGES for page in guides_in_order(first)) == sorted(GUIDES.glob("*.md"))


@pytest.mark.slow
@pytest.mark.xdist_group("fixed-ports")
@pytest.mark.parametrize("first", FIRST_PAGES)
def test_the_commands_print_what_the_guides_say(tmp_path, first):
    if busy := [port for port in PORTS if is_listening(port)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the guides need the ports {busy}")
    steps = [step for page in guides_in_order(first) for step in STEP.finditer(page.read_text())]
    printed = paste(steps, tmp_path)
    wrong = [
        f"$ {step['commands']}expected:\n{step['output'] or ''}printed:\n{text}"
        for step, text in zip(steps, printed, strict=False)
        if not matches(step["output"] or "", text)
    ]
    assert not wrong, "\n".join(wrong)
    assert len(printed) == len(steps) + 1, f"this step failed:\n{steps[len(printed) - 1]['commands']}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
