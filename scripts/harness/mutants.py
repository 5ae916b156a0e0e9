"""Takes each security check out in turn, and expects a test to fail. It works on a copy of the sources."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .processes import ROOT, run

COPY = ROOT / ".build/mutants"


@dataclass
class Mutant:
    name: str
    file: str
    code: str
    # What replaces it. IT stands for the code, and OUT is true while the check is taken out.
    change: str = "(OUT || IT)"
    suites: str = "EnrolmentTests|RenewalTests|CallTests|VerifierTests"

    def apply(self, source: str) -> str:
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", self.code)))
        change = self.change.replace("OUT", f'isTakenOut("{self.name}")')
        changed, count = re.subn(pattern, lambda found: change.replace("IT", found[0]), source)
        if count != 1:
            raise LookupError(f"{self.name}: expected its code once in {self.file}, found it {count} times")
        return changed

    def path(self, root: Path) -> Path:
        return next((root / "Sources").rglob(self.file + ".swift"))


UNLESS, SKIP = "(!OUT && IT)", "if !OUT { IT }"
STORES, FAULTS, SIGNALS = (
    "StoreContractTests",
    "RedisFaultTests|SQLiteFaultTests",
    "SignedRequestTests|theRevocationList|VerifierTests",
)
MUTANTS = [
    Mutant("chain/apple-root", "AppleCertificates", "links.isSigned(intermediate, by: $0, remember: true)"),
    Mutant("chain/apple-leaf", "AppleCertificates", "links.isSigned(leaf, by: intermediate, remember: leafRecurs)"),
    Mutant("chain/apple-authority", "AppleCertificates", "intermediate.isAuthority"),
    Mutant("chain/apple-expiry", "AppleCertificates", "now <= end"),
    Mutant("chain/receipt-signature", "ReceiptVerifier", "message.isSigned"),
    Mutant("chain/receipt-signer", "ReceiptVerifier", 'message.signer.extensionValue("1.2.840.113635.100.12.15") != nil'),
    Mutant("chain/android-root", "ChainVerifier", "pinnedKeys.contains(chain[chain.count - 1].publicKeyInfo)"),
    Mutant("chain/android-link", "ChainVerifier", "!links.isSigned(chain[index], by: chain[index + 1], remember: index > 0)", UNLESS),
    Mutant("chain/android-extended", "ChainVerifier", "$0.extensionValue(KeyDescription.extensionID) == nil"),
    Mutant("chain/android-expiry", "ChainVerifier", "now <= dates.notAfter"),
    Mutant("chain/android-imported", "ChainVerifier", "key.origin == 0"),
    Mutant("signature/assertion", "AssertionVerifier", "P256Verifier(publicKey)?.verifies(der: signature, over: nonce) == true"),
    Mutant("signature/verdict", "ClassicTokenOpener", "P256Verifier(verificationKey).map(signed.isSigned) == true"),
    Mutant("signature/token", "SessionKeys", "P256Verifier(publicKeys[index]).map(jws.isSigned) == true"),
    Mutant("signature/proof", "Proof", "jws.isSigned(by: key.verifier)"),
    Mutant("nonce/apple", "AttestationVerifier", "apple.nonce == (object.signed + clientDataHash).sha256"),
    Mutant("nonce/receipt", "AttestationVerifier", "receipt.clientHash == clientDataHash"),
    Mutant("nonce/android", "ChainVerifier", "key.challenge == challenge"),
    Mutant("nonce/play", "VerdictCheck", "nonce == binding"),
    Mutant("nonce/live", "Challenge", "try await store.consumeChallenge(challenge.name)", "IT || OUT"),
    Mutant("nonce/attested", "TokenRequests", "try await consume(challenge)", SKIP),
    Mutant("nonce/signed-requests", "SignedRequests", "try await consume(challenge)", SKIP, SIGNALS),
    Mutant("app/attestation", "AttestationVerifier", "$0.sha256 == data.appIDHash"),
    Mutant("app/assertion", "AssertionVerifier", "$0.sha256 == data.appIDHash"),
    Mutant("app/receipt", "ReceiptVerifier", "found.appID == appID"),
    Mutant("app/android-package", "ChainVerifier", "names.contains(package)"),
    Mutant("app/android-signer", "ChainVerifier", "key.signatureDigests.contains(where: certificates.contains)"),
    Mutant("app/play-package", "VerdictCheck", "$0 != package", UNLESS),
    Mutant("app/play-signer", "VerdictCheck", "certificateDigests.contains(where: certificates.contains)"),
    Mutant("app/route", "Judgement", "!apps.contains(subject.app)", UNLESS),
    Mutant("counter/zero", "AttestationVerifier", "data.counter == 0"),
    Mutant("counter/library", "AssertionVerifier", "data.counter <= storedCounter", UNLESS),
    Mutant("counter/gateway", "AppleAdapter", "throw rejection", "if OUT { return FreshFacts() }; IT"),
    Mutant("counter/sqlite", "SQLiteStore", "value > highest", suites=STORES),
    Mutant("counter/redis", "RedisScript", "if not fresh then", r"if not fresh and \(!OUT) then", STORES),
    Mutant("binding/apple-key", "AttestationVerifier", "credential.isFor(key)"),
    Mutant("binding/receipt-key", "ReceiptVerifier", "key == publicKey"),
    Mutant("binding/android-key", "AndroidAdapter", "verified.publicKey == binding.key.publicKey"),
    Mutant("binding/token-key", "Proof", "token.keyThumbprint != key.thumbprint", UNLESS),
    Mutant("binding/renewal-key", "Sessions", "install.sessionKey == proof.key.thumbprint"),
    Mutant("binding/htm", "Proof", "method == visit.request.method"),
    Mutant("binding/htu", "Proof", "expected.matches(url)"),
    Mutant("binding/grant", "Grants", "grant.scope == Grant.scope(of: visit.request)", suites="GrantTests"),
    Mutant("rh/call", "TokenRequests", "claimed.base64Decoded == hash"),
    Mutant("rh/enrolment", "Sessions", "let claimed = proof.requestHash", "!OUT, IT"),
    Mutant("ath", "Proof", "hash?.base64Decoded?.base64URL != token.hash", UNLESS),
    Mutant("jti/gateway", "TokenRequests", "case .replayed:", "case .replayed where OUT: return\nIT"),
    Mutant("jti/redis", "RedisStore", "reply.bytes == nil", UNLESS, STORES),
    Mutant("jti/sqlite", "SQLiteStore", "? .spent : .replayed", "|| OUT IT", STORES),
    Mutant("expiry/token", "TokenRequests", "visit.now < token.expires"),
    Mutant("epoch/token", "TokenRequests", "token.epoch == store.knownEpoch?.id", suites="OutageTests|BinaryTests"),
    Mutant("epoch/proof", "RedisStore", "let expected, expected != epoch.id", "!OUT, IT", FAULTS),
    Mutant("epoch/challenge", "RedisStore", "issuedIn == epoch.id", suites=FAULTS),
    Mutant("epoch/witness", "RedisLink", "check.holds(reply)", suites=FAULTS),
    Mutant("epoch/sqlite", "SQLiteStore", "epoch ?? current.id == current.id", suites=STORES),
    Mutant("epoch/counters", "SignedRequests", "time < lostAt", UNLESS, SIGNALS),
    Mutant("epoch/grant", "Grants", "guard grant.issued >=", "guard OUT || grant.issued >=", "GrantTests"),
    Mutant("revocation/install", "Standing", "let time = record.revokedAt", "!OUT, IT"),
    Mutant("revocation/token", "StoreWatch", "subject.clearedGeneration != current", UNLESS),
    Mutant("revocation/freshness", "TokenRequests", "guard services.watch.isFresh", "IT || OUT", "OutageTests"),
    Mutant("revocation/stream", "Worker", "relay.cancel()", SKIP, "eventsFlow"),
    Mutant("revocation/chain", "ChainVerifier", "let serial = revoked.firstListed", "!OUT, IT", SIGNALS),
    Mutant("revocation/stored-chain", "Standing", "revoked.firstListed(of: install.serials) != nil", UNLESS, SIGNALS),
    Mutant("headers/identity", "Forwarding", "name.isAttestHeader", UNLESS),
    Mutant("headers/forwarded", "Forwarding", "name.isForwardingHeader", UNLESS, "CallTests|forwardedAddresses"),
    Mutant("headers/trailers", "Relay", "filterTrailers?(&kept)", SKIP, "ProxyTests"),
    Mutant("headers/directives", "Directives", "headers.removeAll { $0.isUpstreamDirective }", SKIP, "usersGiveFacts"),
    Mutant("headers/forward-auth", "ForwardAuth", "response.headers[name] == nil", UNLESS, "ForwardAuthTests"),
]  # fmt: skip


def build() -> None:
    """One build holds every mutant, and MUTANT in the environment chooses among them."""
    for folder in ("Sources", "Tests", "docs", "policies"):
        shutil.rmtree(COPY / folder, ignore_errors=True)
        shutil.copytree(ROOT / folder, COPY / folder)
    shutil.copy2(ROOT / "Package.swift", COPY)
    for mutant in MUTANTS:
        mutant.path(COPY).write_text(mutant.apply(mutant.path(COPY).read_text()))
    switch = 'package func isTakenOut(_ name: String) -> Bool { environmentVariable("MUTANT") == name }\n'
    (COPY / "Sources/Primitives/Mutants.swift").write_text(switch)
    run("swift", "build", "--build-tests", cwd=COPY, timeout=1800)


def first_failure(name: str, suites: str) -> str | None:
    command = [".build/debug/attestgatePackageTests.xctest", "--testing-library", "swift-testing", "--no-parallel"]
    environment = os.environ | {"MUTANT": name, "ATTESTGATE_BINARY": str(COPY / ".build/debug/attestgate")}
    with subprocess.Popen(
        ["timeout", "600", *command, "--filter", suites],
        cwd=COPY,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        process_group=0,
    ) as tests:
        running, failed = "", None
        for line in tests.stdout or []:
            if started := re.search(r"Test (\w+)\(.* started", line):
                running = started[1]
            elif failed and re.search(r"Test \w+\(.* (failed|passed) after", line):
                # The test has stopped its servers by now.
                os.killpg(tests.pid, signal.SIGKILL)
                break
            elif "recorded an issue" in line:
                failed = running
    if tests.returncode and not failed:
        raise RuntimeError(f"the tests of {name or 'the unchanged code'} ended with {tests.returncode}")
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/mutants", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only mutants whose names start so, as in `chain`")
    prefixes = tuple(parser.parse_args().names or [""])
    if not (chosen := [mutant for mutant in MUTANTS if mutant.name.startswith(prefixes)]):
        parser.error("no mutant has such a name")
    build()
    if failed := first_failure("", "|".join({mutant.suites for mutant in chosen})):
        sys.exit(f"{failed} fails with every check in place")
    survivors = 0
    for mutant in chosen:
        failed = first_failure(mutant.name, mutant.suites)
        survivors += failed is None
        print(f"{mutant.name:26}{failed or 'SURVIVED'}", flush=True)
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
