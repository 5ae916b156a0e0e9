"""The .deb and the tarball. scripts/check-install also installs them, which needs a throwaway system."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.processes import BINARY, ROOT, run

pytestmark = pytest.mark.slow


def package(binary, directory):
    environment = os.environ | {"ATTESTGATE_BINARY": str(binary), "ATTESTGATE_STRICT": "1"}
    run(ROOT / "scripts/package", directory, env=environment)


def test_the_packages_run_without_a_toolchain(tmp_path):
    package(BINARY, tmp_path)
    (deb,), (tarball,) = tmp_path.glob("*.deb"), tmp_path.glob("*.tar.gz")
    run("dpkg-deb", "--extract", deb, tmp_path / "root")
    run("tar", "-xf", tarball, "-C", tmp_path)
    for binary in [tmp_path / "root/usr/bin/attestgate", next(tmp_path.glob("attestgate-*/bin/attestgate"))]:
        assert "swift" not in run("ldd", binary).lower()
        assert "Every outcome is right" in run(binary, "demo", cwd="/", env={})
    run(BINARY, "check", "--policy", tmp_path / "root/etc/attestgate/policy.yaml")
    completion = f"source {tmp_path}/root/usr/share/bash-completion/completions/attestgate"
    typed = "COMP_WORDS=(attestgate installs re); COMP_CWORD=2; _attestgate; echo ${COMPREPLY[*]}"
    assert run("bash", "-c", f"{completion}; {typed}") == "revoke\n"

    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert "libssl3t64 (>= 3.0.0) | libssl3 (>= 3.0.0)" in depends
    assert not re.search("hiredis|jemalloc|nghttp2|liburing|libuv", depends)
    documents = tmp_path / "root/usr/share/doc/attestgate"
    notices = (documents / "third-party-notices").read_text()
    linked_in = re.findall(r"^==== (\S+)", notices, re.MULTILINE)
    assert linked_in == ["hiredis", "jemalloc", "nghttp2", "liburing", "libuv1", "gcc-12"]
    assert "alert:" in (documents / "deploy/helm/attestgate/files/alerts.yml").read_text()


@pytest.mark.parametrize(
    "function, library, needed",
    [("curl_easy_header", "curl", "libcurl4 7.83.0"), ("redisReaderCreate", "hiredis", "libhiredis")],
)
def test_a_binary_that_a_supported_system_could_not_run_is_not_packaged(tmp_path, function, library, needed):
    source = f'#include <stdio.h>\nvoid {function}(void); int main(int n) {{ if (n > 9) {function}(); puts("a 1"); }}'
    run("gcc", "-x", "c", "-", "-o", tmp_path / "program", f"-l{library}", input=source)
    with pytest.raises(RuntimeError, match=f"The binary needs {needed}"):
        package(tmp_path / "program", tmp_path / "dist")
    assert not (tmp_path / "dist").exists()


def test_the_demo_script_takes_an_installed_binary_where_there_is_no_swift(tmp_path):
    for name, program in {
        "attestgate": BINARY,
        "bash": shutil.which("bash"),
        "dirname": shutil.which("dirname"),
    }.items():
        (tmp_path / name).symlink_to(program)
    assert b"Every outcome is right" in subprocess.check_output(ROOT / "scripts/demo", env={"PATH": str(tmp_path)})


def test_the_c_shims_compile_for_arm64(tmp_path):
    # The libraries' headers are this system's, which on Debian are the same for both architectures.
    own = ["/usr/include", "/usr/include/" + run("gcc", "-print-multiarch").strip()]
    clang = [Path(shutil.which("swift")).resolve().with_name("clang"), "--target=aarch64-linux-gnu", "-nostdlibinc"]
    clang += ["-isystem", "/usr/aarch64-linux-gnu/include", *(f"-idirafter{folder}" for folder in own)]
    # Swift compiles a shim only where it is used.
    clang += [
        "-femit-all-decls",
        "-Wall",
        "-Werror",
        "-Wno-unused-function",
        "-I",
        ROOT / "Sources/System/CHeap/include",
    ]
    sources = [*ROOT.glob("Sources/System/*/shim.h"), *ROOT.glob("Sources/System/*/*.c")]
    assert {source.parent for source in sources} == set((ROOT / "Sources/System").iterdir())
    for source in sources:
        run(*clang, "-c", "-x", "c", source, "-o", tmp_path / "shim.o")
        assert "AArch64" in run("readelf", "--file-header", tmp_path / "shim.o")


def test_a_published_tag_holds_the_package_alone_and_never_changes(tmp_path):
    remote, package = tmp_path / "remote", tmp_path / "package"
    run("git", "init", "--bare", remote)
    package.mkdir()

    def publish(*tag_and_branch):
        run(ROOT / "scripts/publish-tree", "package", remote, *tag_and_branch, cwd=tmp_path)
        return run("git", "-C", remote, "ls-tree", "-r", "--name-only", tag_and_branch[0]).split()

    (package / "old").touch()
    assert publish("1.0.0", "main") == publish("1.0.0", "main") == ["old"]
    (package / "old").rename(package / "new")
    with pytest.raises(RuntimeError, match="1.0.0 exists, with other files"):
        publish("1.0.0", "main")
    assert publish("1.1.0", "main") == publish("flutter-v1.1.0") == ["new"]
    assert run("git", "-C", remote, "log", "--format=%s", "main") == "Release 1.1.0\nRelease 1.0.0\n"


def test_actionlint_accepts_the_workflows(need):
    run(need("actionlint"), *(ROOT / ".github/workflows").glob("*.yml"))
