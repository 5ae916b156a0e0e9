"""How the Swift client is packaged, and what compiles against it. Its scenarios are in clients/."""

import os
import plistlib
import re
import shutil
import subprocess

import pytest

from harness.processes import ROOT, run

VERSION = (ROOT / "VERSION").read_text().strip()
KIT = ROOT / "Sources/AttestGateKit"
SAMPLE = ROOT / "clients/samples/ios/Sources"
# What a new Xcode 26 project turns on: Approachable Concurrency, and the main actor by default.
XCODE_26 = ["-default-isolation", "MainActor"] + [
    word
    for feature in ("NonisolatedNonsendingByDefault", "InferIsolatedConformances", "MemberImportVisibility")
    for word in ("-enable-upcoming-feature", feature)
]


def swiftc(modules, *arguments):
    run("swiftc", "-swift-version", 6, "-warnings-as-errors", "-parse-as-library", "-I", modules, *arguments)


def emit_module(modules, name, *more):
    swiftc(modules, "-emit-module", "-module-name", name, "-o", modules / f"{name}.swiftmodule", *more)


def declare(modules, folder):
    for declarations in sorted((ROOT / "clients" / folder).glob("*.swift")):
        emit_module(modules, declarations.stem, declarations)


def examples():
    code = "\n".join(re.findall(r"```swift\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL))
    assert "AttestGate.start" in code
    return code


@pytest.fixture(scope="module")
def apple_sdk(tmp_path_factory):
    modules = tmp_path_factory.mktemp("sdk")
    declare(modules, "apple-declarations")
    return modules


@pytest.fixture(scope="module")
def modules(apple_sdk, tmp_path_factory):
    """The SDK, the recipes' libraries, and the client as it is built for release."""
    modules = shutil.copytree(apple_sdk, tmp_path_factory.mktemp("modules"), dirs_exist_ok=True)
    declare(modules, "recipes/declarations")
    features = ["-enable-upcoming-feature", "NonisolatedNonsendingByDefault"]
    emit_module(modules, "AttestGateKit", "-wmo", *features, *KIT.rglob("*.swift"))
    return modules


def test_a_fresh_app_with_clashing_names_takes_the_package_by_version(apple_sdk, tmp_path):
    package = tmp_path / "attestgate-swift"
    git = ["git", "-C", package, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    app = shutil.copytree(ROOT / "clients/name-clashes", tmp_path / "app")
    (app / "Sources/QuickStart").mkdir()
    (app / "Sources/QuickStart/Manual.swift").write_text(examples())
    environment = os.environ | {
        "CLIENT_PACKAGE_URL": package.as_uri(),
        "CLIENT_VERSION": VERSION,
        "PKG_CONFIG_LIBDIR": str(tmp_path),
    }

    def build():
        command = ["swift", "build", "-Xswiftc", f"-I{apple_sdk}"]
        built = subprocess.run(command, cwd=app, env=environment, capture_output=True, text=True, timeout=600)
        output = built.stdout + built.stderr
        assert built.returncode == 0 and "warning" not in output, output

    run(ROOT / "scripts/client-package", package)
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Release"], ["tag", VERSION]):
        run(*git, *command)
    build()
    assert f'"version" : "{VERSION}"' in (app / "Package.resolved").read_text()
    (manifest,) = (app / ".build/debug").glob("*AttestGateKit.*/PrivacyInfo.xcprivacy")
    assert plistlib.loads(manifest.read_bytes())["NSPrivacyTracking"] is False

    # A second run gives the very package that has just compiled.
    (package / "Sources/AttestGateKit/Outdated.swift").write_text("outdated")
    (package / "README.md").write_text("The team's own")
    run(ROOT / "scripts/client-package", package)
    assert run(*git, "status", "--porcelain").strip() == "?? README.md"
    assert not any(path.is_symlink() for path in package.rglob("*"))
    build()


def test_the_package_is_not_written_over_other_files(tmp_path):
    (tmp_path / "LICENSE").write_text("another's")
    with pytest.raises(RuntimeError, match="holds other files"):
        run(ROOT / "scripts/client-package", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["another's"]


@pytest.mark.parametrize(
    "settings", [[], XCODE_26, ["-swift-version", 5, *XCODE_26]], ids=["swift-6", "xcode-26", "xcode-26-swift-5"]
)
def test_the_recipes_the_manual_and_the_sample_compile(modules, tmp_path, settings):
    manual = tmp_path / "Manual.swift"
    manual.write_text(examples())
    sources = [manual, SAMPLE / "Checks.swift", *(ROOT / "clients/recipes/swift").glob("*.swift")]
    # Data races are found only after type checking.
    swiftc(modules, *settings, "-emit-sil", "-wmo", "-module-name", "App", "-o", tmp_path / "App.sil", *sources)


def test_the_samples_screen_parses(tmp_path):
    swiftc(tmp_path, "-parse", SAMPLE / "SampleApp.swift")


def test_a_release_build_takes_no_debug_credential(modules, tmp_path):
    careless = tmp_path / "Careless.swift"
    careless.write_text(
        'import AttestGateKit\nfunc set(_ c: inout AttestGateConfiguration) { c.debugCredential = "x" }'
    )
    with pytest.raises(RuntimeError, match="has no member 'debugCredential'"):
        swiftc(modules, "-typecheck", careless)


def test_an_extension_finds_its_app_and_a_watchkit_one_attests(tmp_path):
    def bundle(path, version, point=None):
        info = {"CFBundleVersion": version} | ({"NSExtension": {"NSExtensionPointIdentifier": point}} if point else {})
        (tmp_path / path).mkdir(parents=True)
        (tmp_path / path / "Info.plist").write_bytes(plistlib.dumps(info))
        return tmp_path / path

    bundles = [
        bundle("Shop.app", "130"),
        bundle("Shop.app/PlugIns/Share.appex", "1", "com.apple.share-services"),
        bundle("Shop.app/Watch/Watch.app", "131"),
        bundle("Shop.app/Watch/Watch.app/PlugIns/Code.appex", "2", "com.apple.watchkit"),
    ]
    (tmp_path / "main.swift").write_text("""@_exported import Foundation
        for bundle in CommandLine.arguments.dropFirst().map({ Bundle(path: $0)! }) {
            print(bundle.needsApp, bundle.app.object(forInfoDictionaryKey: "CFBundleVersion")!)
        }""")
    run("swiftc", "-wmo", tmp_path / "main.swift", KIT / "Support/Bundles.swift", "-o", tmp_path / "bundles")
    assert run(tmp_path / "bundles", *bundles).splitlines() == ["false 130", "true 130", "false 131", "false 131"]
