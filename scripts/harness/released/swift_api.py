"""Fails if the verifier libraries no longer offer a release's public Swift API.

`swift package diagnose-api-breaking-changes` runs the same digester, but its dumps hold `package` declarations too.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from ..processes import ROOT, Workspace, run
from . import commits

MODULES = ["Primitives", "AppAttest", "PlayIntegrity", "KeyAttestation"]


def emit_modules(package: Path, directory: Path, cache: Path) -> list[object]:
    """Compiles the declarations of MODULES, and of what they depend on. Gives the flags that find them."""
    described = run(
        "swift",
        "package",
        "--package-path",
        package,
        "--scratch-path",
        directory / "scratch",
        "describe",
        "--type",
        "json",
    )
    targets = {target["name"]: target for target in json.loads(described)["targets"]}
    flags: list[object] = ["-I", directory, "-module-cache-path", cache]

    def emit(name: str) -> None:
        if not (target := targets.pop(name, None)):
            return
        for dependency in target.get("target_dependencies", []):
            emit(dependency)
        path = package / target["path"]
        if target["module_type"] == "SystemLibraryTarget":
            flags.extend(["-I", path])
            return
        language = ["-swift-version", 6, "-enable-upcoming-feature", "NonisolatedNonsendingByDefault"]
        module = ["-module-name", name, "-package-name", "attestgate", "-o", directory / f"{name}.swiftmodule"]
        skip_bodies = ["-Xfrontend", "-experimental-skip-non-inlinable-function-bodies"]
        run(
            "swiftc",
            "-emit-module",
            "-wmo",
            *language,
            *module,
            *skip_bodies,
            *flags,
            *(path / file for file in target["sources"]),
        )

    for name in MODULES:
        emit(name)
    return flags


def keep_public(root: dict[str, Any]) -> None:
    """Drops what is not public: declarations, conformances to such protocols, and other modules' types left bare."""
    hidden: set[str] = set()

    def drop_declarations(node: dict[str, Any]) -> None:
        for key in {"children", "accessors"} & set(node):
            hidden.update(child.get("usr", "") for child in node[key] if child.get("isInternal"))
            node[key] = [child for child in node[key] if not child.get("isInternal") and child["kind"] != "Import"]
            for child in node[key]:
                drop_declarations(child)

    def drop_conformances(node: dict[str, Any]) -> None:
        if "conformances" in node:
            node["conformances"] = [each for each in node["conformances"] if each.get("usr") not in hidden]
        for child in node.get("children", []):
            drop_conformances(child)

    drop_declarations(root)
    drop_conformances(root)
    root["children"] = [node for node in root["children"] if not node.get("isExternal") or node.get("children")]


def dump(package: Path, workspace: Workspace, name: str) -> Path:
    directory = workspace.path / name
    directory.mkdir()
    path = directory / "api.json"
    flags = emit_modules(package, directory, workspace.path / "cache")
    modules = [word for module in MODULES for word in ("-module", module)]
    run("swift", "api-digester", "-dump-sdk", "-abort-on-module-fail", *modules, *flags, "-o", path)
    api = json.loads(path.read_text())
    keep_public(api["ABIRoot"])
    if empty := set(MODULES) - {node.get("moduleName") for node in api["ABIRoot"]["children"]}:
        raise SystemExit(f"{package} has no public declaration in {', '.join(sorted(empty))}")
    path.write_text(json.dumps(api))
    return path


def breaks(old: Path, new: Path) -> list[str]:
    report = old.with_name("report.txt")
    run("swift", "api-digester", "-diagnose-sdk", "-input-paths", old, "-input-paths", new, "-o", report)
    # The report has a heading for each kind of change, whether or not there is one.
    return [line for line in report.read_text().splitlines() if line and not line.startswith("/*")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/api-check", description=__doc__)
    parser.add_argument("package", nargs="?", type=Path, default=ROOT, help="default: this one")
    package = parser.parse_args().package.resolve()
    with Workspace() as workspace:
        current = dump(package, workspace, "current")
        found = [
            f"since {commit}: {line}"
            for commit in commits.pinned()
            for line in breaks(dump(commits.sources(commit), workspace, commit), current)
        ]
    print("\n".join([*found, f"{len(found)} breaking changes to the public Swift API"]))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
