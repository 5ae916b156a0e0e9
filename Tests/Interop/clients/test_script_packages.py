"""The web, React Native and Flutter packages, installed as the manual says into projects outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest
import yaml

from harness.processes import ROOT, run

pytestmark = pytest.mark.slow
CLIENTS = ROOT / "clients"
STAND_INS = CLIENTS / "flutter/test/stand_ins"
VERSION = (ROOT / "VERSION").read_text().strip()
# What Expo's base configuration and its template ask for. It has no DOM.Iterable.
EXPO = {"allowJs": True, "esModuleInterop": True, "lib": ["DOM", "ESNext"], "module": "preserve", "target": "ESNext"}
EXPO |= {"moduleResolution": "bundler", "customConditions": ["react-native"], "skipLibCheck": True}
BROWSER = {"lib": ["DOM", "ES2022"], "module": "NodeNext", "target": "ES2022"}


def example(page, language, containing=""):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    (code,) = [block for block in blocks if containing in block]
    return code


@pytest.fixture(scope="module")
def environment(script_tools, tmp_path_factory):
    """npm and pub with nothing cached, and no network."""
    home = tmp_path_factory.mktemp("home")
    npm = {"offline": "true", "legacy_peer_deps": "true", "audit": "false", "update_notifier": "false"}
    return (
        os.environ
        | {"HOME": str(home), "CONDA_PREFIX": str(script_tools.parent), "PATH": f"{script_tools}:{os.environ['PATH']}"}
        | {f"npm_config_{name}": value for name, value in npm.items()}
    )


def install_from_clone(page, kind, app, environment):
    """Runs the manual's lines. Flutter's `pub` is Dart's."""
    lines = example(page, "sh", f" {kind}\n").replace("flutter pub add", "dart pub add --offline")
    run("bash", "-ec", lines.replace("APP", '"$APP"'), cwd=ROOT, env=environment | {"APP": str(app)})


def assert_whole(package):
    assert not [path for path in package.rglob("*") if path.is_symlink()]
    assert (package / "LICENSE").exists()
    assert not [path for path in package.rglob("*.gradle") if re.search("mavenLocal|'attestgate:", path.read_text())]


def assert_carries_the_libraries(package):
    carried = {path.read_bytes() for path in package.rglob("*") if path.is_file()}
    folders = ["Sources/AttestGateKit", "clients/android/core/src/main", "clients/android/android/src/main"]
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    sources += [CLIENTS / "bridge" / name for name in ("Bridge.kt", "AndroidHost.kt", "AttestGateBridge.swift")]
    assert [path for path in sources if path.read_bytes() not in carried] == []

    (podspec,) = package.glob("ios/*.podspec")
    swift, manifest = re.findall(r"(?:source_files =|=>) '(\S+\.(?:swift|xcprivacy))'", podspec.read_text())
    assert set(podspec.parent.glob(swift)) == set(package.rglob("*.swift")) - set(package.rglob("Package.swift"))
    assert (podspec.parent / manifest).exists() and "spec.license" in podspec.read_text()


@pytest.mark.parametrize("kind, page, options", [("web", "web", BROWSER), ("react-native", "cross-platform", EXPO)])
def test_an_npm_package(kind, page, options, environment, tmp_path):
    first, second = tmp_path / "my app", tmp_path / "other app"
    for app in (first, second):
        app.mkdir()
        (app / "package.json").write_text('{"type": "module"}')
        (app / "main.ts").write_text(example(page, "ts"))
        (app / "tsconfig.json").write_text(json.dumps({"compilerOptions": options | {"strict": True, "noEmit": True}}))
    for _ in range(2):
        install_from_clone(page, kind, first, environment)
    run("tsc", "--skipLibCheck", cwd=first, env=environment)

    run("npm", "pack", first / "vendor/attestgate", cwd=second, env=environment)
    shutil.rmtree(first)
    run("npm", "install", f"./attestgate-{kind}-{VERSION}.tgz", cwd=second, env=environment)
    run("tsc", "--skipDefaultLibCheck", cwd=second, env=environment)
    package = second / "node_modules/@attestgate" / kind
    assert_whole(package)
    if kind == "web":
        script = (
            "import { AttestGate } from '@attestgate/web'; console.log(new AttestGate({ gateway: 'https://a' }).state)"
        )
        assert run("node", "--input-type=module", "-e", script, cwd=second, env=environment) == "idle\n"
    else:
        assert_carries_the_libraries(package)
        assert all((package / name).exists() for name in ("app.plugin.js", "expo-module.config.json", "lib/index.js"))


def test_the_pub_package(environment, tmp_path):
    """Dart's own pub resolves it, with the stand-ins for Flutter and for the packages that it depends on."""
    sdk = tmp_path / "sdk"
    for name, version in {"flutter": "0.0.0", "http": "1.5.0", "crypto": "3.0.0"}.items():
        shutil.copytree(STAND_INS / name, sdk / "packages" / name / "lib")
        pubspec = {"name": name, "version": version, "environment": {"sdk": "^3.9.0"}}
        (sdk / "packages" / name / "pubspec.yaml").write_text(yaml.safe_dump(pubspec))
    (sdk / "bin/cache").mkdir(parents=True)
    (sdk / "bin/cache/flutter.version.json").write_text('{"flutterVersion": "3.35.0"}')
    environment = environment | {"FLUTTER_ROOT": str(sdk), "DART_SUPPRESS_ANALYTICS": "true", "CI": "true"}

    first, second = tmp_path / "my app", tmp_path / "other app"
    for app in (first, second):
        app.mkdir()
        overrides = {name: {"path": str(sdk / "packages" / name)} for name in ("http", "crypto")}
        pubspec = {"name": "app", "environment": {"sdk": "^3.9.0"}, "dependency_overrides": overrides}
        (app / "pubspec.yaml").write_text(yaml.safe_dump(pubspec))
        (app / "main.dart").write_text(example("cross-platform", "dart") + "void main() {}")
    for _ in range(2):
        install_from_clone("cross-platform", "flutter", first, environment)
    run("dart", "compile", "kernel", "main.dart", cwd=first, env=environment)

    packed = shutil.make_archive(tmp_path / "packed", "gztar", first / "packages/attestgate")
    shutil.rmtree(first)
    package = tmp_path / "unpacked"
    with tarfile.open(packed) as archive:
        archive.extractall(package)
    run("dart", "pub", "add", "--offline", f'attestgate:{{"path":"{package}"}}', cwd=second, env=environment)
    run("dart", "compile", "kernel", "main.dart", cwd=second, env=environment)
    assert yaml.safe_load((second / "pubspec.lock").read_text())["packages"]["attestgate"]["version"] == VERSION
    assert_whole(package)
    assert_carries_the_libraries(package)


def test_a_second_run_replaces_its_own_files_and_no_others(tmp_path):
    command = [ROOT / "scripts/client-package", tmp_path, "flutter"]
    run(*command)
    earlier, output, own = (tmp_path / name for name in ("ios/old/Old.swift", "android/build/a.aar", "lib/own.dart"))
    for file in (earlier, output, own):
        file.parent.mkdir(exist_ok=True)
        file.touch()
    listing = tmp_path / ".attestgate-files"
    listing.write_text("\n".join(sorted([*listing.read_text().splitlines(), "./ios/old/Old.swift"])))
    before = set(tmp_path.rglob("*"))

    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and "lib/own.dart" in refused.stderr and set(tmp_path.rglob("*")) == before
    own.unlink()
    run(*command)
    assert set(tmp_path.rglob("*")) == before - {own, earlier, earlier.parent}


def test_the_plugins_name_the_libraries_that_the_kotlin_library_does():
    needed = re.findall(r'val \w+ = "(com\.\S+)"', (CLIENTS / "android/build.gradle.kts").read_text())
    assert needed and set(needed) == set(re.findall(r"'(com\.\S+)'", (CLIENTS / "bridge/library.gradle").read_text()))


def test_the_apple_halves_compile_as_their_pods_are_built(tmp_path):
    """In one module, since they share all but one file each."""
    swiftc = ["swiftc", "-swift-version", 6, "-warnings-as-errors", "-parse-as-library", "-I", tmp_path]
    for file in [*CLIENTS.glob("apple-declarations/*.swift"), *CLIENTS.glob("bridge/declarations/*.swift")]:
        run(*swiftc, "-emit-module", "-module-name", file.stem, "-o", tmp_path / f"{file.stem}.swiftmodule", file)
    run(ROOT / "scripts/client-package", tmp_path / "flutter", "flutter")
    sources = [*tmp_path.glob("flutter/ios/*/Sources/**/*.swift"), CLIENTS / "react-native/ios/AttestGateModule.swift"]
    flags = ["-enable-upcoming-feature", "NonisolatedNonsendingByDefault", "-DDEBUG"]
    # Data races are found only after type checking.
    run(*swiftc, *flags, "-wmo", "-emit-sil", "-o", tmp_path / "pod.sil", "-module-name", "attestgate", *sources)
