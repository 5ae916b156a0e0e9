"""Compares what two versions show. Only a name that the manual gives must stay; elsewhere the value alone must."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

# The members of an install's story that a release read from its store, rather than worked out.
STORED = (
    "id app platform enrolled_at attested_at last_seen revoked_at users counter counter_faults user_banned_at".split()
)
WORKED_OUT_FACTS = ["patch_age", "user_installs", "install_users"]


def losses(released: Any, current: Any, path: str = "$") -> list[str]:
    """Where `current` lacks or has changed something of `released`. An object may gain members."""
    if isinstance(released, dict) and isinstance(current, dict):
        gone = [f"{path}.{name} is gone" for name in released if name not in current]
        kept = [name for name in released if name in current]
        return gone + [text for name in kept for text in losses(released[name], current[name], f"{path}.{name}")]
    if isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        return [
            text for index, item in enumerate(released) for text in losses(item, current[index], f"{path}[{index}]")
        ]
    return [] if released == current else [f"{path} was {released!r:.200}, and is {current!r:.200}"]


def leaves(value: Any) -> Iterator[str]:
    """Each text and number, with times in milliseconds. What is empty, false or zero may go unsaid."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", value):
        yield str(round(datetime.fromisoformat(value).timestamp() * 1000))
    elif value:
        yield str(value)


def lost_values(released: Any, current: Any) -> list[str]:
    """The values of `released` that `current` has nowhere, or fewer times."""
    return sorted(Counter(leaves(released)) - Counter(leaves(current)))


def export_losses(released: str, current: str) -> list[str]:
    """What each line of an export has lost, in the line that is most like it."""
    rows = [json.loads(line) for line in current.splitlines()]
    problems = []
    for line in released.splitlines():
        old = json.loads(line) | {"format": None}
        if lost := min((lost_values(old, row) for row in rows), key=len, default=["everything"]):
            problems.append(f"{line:.80} lost {lost}")
    return problems


def story_losses(released: dict[str, Any], current: dict[str, Any]) -> list[str]:
    """For two answers to `GET /api/installs/ID`."""
    facts = {name: value for name, value in released["facts"].items() if name not in WORKED_OUT_FACTS}
    named = {"facts": facts} | {name: released[name] for name in ["device_mark"] if name in released}
    lost = lost_values([released.get(name) for name in STORED], current)
    return losses(named, current) + [f"{value} is gone" for value in lost]
