"""The Maven package, as an app gets it."""

import re
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import pytest

from harness.processes import ROOT, run

pytestmark = pytest.mark.slow

VERSION = (ROOT / "VERSION").read_text().strip()
OFFLINE = ROOT / "scripts/build-kotlin"
PACKAGE = ROOT / "scripts/client-package"


@pytest.fixture
def package(kotlin_class_path, tmp_path):
    """What a first run wrote."""
    return shutil.copytree(ROOT / ".build/kotlin/repository", tmp_path / "attestgate-maven")


def contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_after_a_second_run_a_fresh_app_compiles_the_manual_the_recipes_and_the_sample(
    package, kotlin_class_path, tmp_path
):
    first = contents(package)
    run(OFFLINE, PACKAGE, package, "maven")
    assert contents(package).keys() == first.keys() and not any(path.is_symlink() for path in package.rglob("*"))

    app = shutil.copytree(ROOT / "Tests/Interop/clients/maven-app", tmp_path / "app")
    (app / "settings.gradle").touch()
    for folder in ("recipes/kotlin", "recipes/declarations", "samples/android/src"):
        shutil.copytree(ROOT / "clients" / folder, app / "src", dirs_exist_ok=True)
    (app / "src/main/java").mkdir(parents=True)
    for language, file in (("kotlin", "Manual.kt"), ("java", "main/java/Manual.java")):
        blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
        (app / "src" / file).write_text("\n".join(blocks))
    properties = {
        "attestgateVersion": VERSION,
        "kotlinc": ROOT / ".tools/kotlin/libexec/kotlin/bin/kotlinc",
        "recipeLibraries": ":".join(jar for jar in kotlin_class_path.split(":") if "/grpc-" in jar),
    }
    gradle = [ROOT / ".tools/gradle/bin/gradle", "--quiet", "--offline", "--no-daemon", "--project-dir", app]
    shipped = run(OFFLINE, *gradle, *(f"-P{name}={value}" for name, value in properties.items()), "classes", "shipped")
    assert {f"android-{VERSION}.aar", f"core-{VERSION}.jar", "okhttp-4.12.0.jar", "integrity-1.6.0.aar"} <= set(
        shipped.split()
    )
    compiled = {path.stem for path in (app / "build").rglob("*.class")}
    assert {"Shop", "JavaShop", "KtorRecipeKt", "MainActivity"} <= compiled


def test_what_androids_plugin_and_an_editor_look_for(package):
    with zipfile.ZipFile(package / f"attestgate/android/{VERSION}/android-{VERSION}.aar") as aar:
        assert set(aar.namelist()) == {"AndroidManifest.xml", "classes.jar", "R.txt", "proguard.txt"}
        manifest = ElementTree.fromstring(aar.read("AndroidManifest.xml"))
    assert manifest.get("package") == "attestgate.android"
    assert [value for element in manifest for value in element.attrib.values()] == [
        "23",
        "android.permission.INTERNET",
        "android.permission.ACCESS_NETWORK_STATE",
    ]
    for module in ("core", "android"):
        with zipfile.ZipFile(package / f"attestgate/{module}/{VERSION}/{module}-{VERSION}-sources.jar") as jar:
            sources = {path.name for path in (ROOT / f"clients/android/{module}/src/main/kotlin").iterdir()}
            assert sources <= set(jar.namelist())


@pytest.mark.parametrize(
    ("stranger", "message"), [("attestgate/notes.txt", "holds attestgate/notes.txt"), (None, "Gradle failed")]
)
def test_a_run_that_fails_changes_nothing(package, stranger, message):
    if stranger:
        (package / stranger).write_text("mine")
    before = contents(package)
    done = subprocess.run(["env", "GRADLE=false", PACKAGE, package, "maven"], capture_output=True, text=True)
    assert [done.returncode, message in done.stderr, contents(package) == before] == [1, True, True]


def test_the_core_under_random_faults(kotlin_class_path):
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", kotlin_class_path]
    assert run(*java, "attestgate.faults.RandomFaultsKt", 1, 3_000).startswith("3000 launches")
