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
    # The end of one source file's path, without `.swift`.
    file: str
    code: str
    # A filter for the tests that must notice.
    suites: str
    # What replaces the code. IT stands for the code, and OUT is true while the check is taken out.
    change: str = "(OUT || IT)"

    def apply(self, source: str) -> str:
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", self.code)))
        change = self.change.replace("OUT", f'isTakenOut("{self.name}")')
        changed, count = re.subn(pattern, lambda found: change.replace("IT", found[0]), source)
        if count != 1:
            raise LookupError(f"{self.name}: expected its code once in {self.file}, found it {count} times")
        return changed

    def path(self, root: Path) -> Path:
        found = list((root / "Sources").rglob(self.file + ".swift"))
        if len(found) != 1:
            raise LookupError(f"{self.name}: expected one file named {self.file}, found {len(found)}")
        return found[0]


UNLESS = "(!OUT && IT)"
SKIP = "if !OUT { IT }"
UNBOUND = "!OUT, IT"
NOTHING = "(OUT ? nil : IT)"
FALL_BACK = """IT
if OUT, case .failed = authentication {
    input = Judge.Input(await callers.authenticate(context, among: strictest.requirements.callers), at: context.now)
}"""

APPLE_DEFECTS = "anAppleDefectGetsItsCode"
ASSERTION_DEFECTS = "anAssertionDefectGetsItsCode"
CHAIN_DEFECTS = "aChainDefectGetsItsCode"
VERDICT_DEFECTS = "aVerdictDefectGetsItsCode"
BROKEN_CALLS = "eachBrokenPartGetsItsCode"
BROKEN_JWTS = "eachBrokenPartOfAJWTGetsItsReason"
STORES = "meetsTheContract"
LONG_LOG = "aNewEpochReadsOnlyTheEndOfALongLog"
RESENDS = "aCommandThatMayHaveRunGivesNoVerdict"
SHARD_LOSS = "aShardThatIsDownHidesNoLoss"
LOSSES = "aLossEndsTheEpochBeforeAReplayCanPass"
CALLERS = "aMixedAPIGoesFromObserveToEnforce"
CERTIFICATES = "aCertificateNeedsItsAuthorityAndAListedName"
APP_CHECK = "anAppCheckTokenMustHaveItsForm"
GRAPHQL = "rulesAddToTheRoutesDemandsByRootField"
OWN_HEADERS = "headersAreSetAndRemovedByWhoTheRequestIsFrom"
OVERRIDES = "aMethodOverrideOnASignedRequestNeedsTheRoutesLeave"
READINGS = "aPathWithSeveralReadingsIsServedIfItMeetsThemAll"
SHORTER = "aSuffixOrAMountedPathLeadsToTheStricterRoute"
UNCOVERED = "aMethodThatNoProofCoversIsRefused"
PASSED_ON = "whatATrustedProxyPassesOnIsJudgedToo"
UNCOUNTED = "anUnreadableRequestCannotDodgeARate"
LOCAL_TOKEN = "theConsoleNeedsTheTokenThatTheFirstStartMade"
OUTAGES = "anOutageExcusesOnlyTheChecksThatItPrevents"
DELETIONS = "anInstallThatEnrolsAgainInTheTickOfItsDeletionPasses"
MISTAKES = "aMistakeIsToldWithItsPlaceAndFix"
GATE = "ImpactGateTests"

MUTANTS = [
    Mutant("facts/one_model", "StatedDevice", "stated(fact) == nil", "DeviceTests"),
    Mutant("facts/trust", "DeviceLabel", "platform == .android", "inventedModelsPushOutOnlyTheirLike", UNLESS),
    Mutant("facts/leaked_key", "AndroidAdapter", "fresh.facts.chainFault = why.reason", "CauseTests", SKIP),
    Mutant("signal/deny", "JudgeSignals", "raised.intersection(rules.denied).signals.first",
           "aReportNeedsAProof", NOTHING),
    Mutant("signal/step_up", "JudgeSignals", "raised.intersection(rules.needingStepUp).signals.first",
           "usersAreCountedOnlyWithAProof", NOTHING),
    Mutant("signal/networks_need_proof", "AbuseMonitor", "app.isProvedByKey", "networksAreCountedAcrossReplicas"),
    Mutant("signal/networks_shared", "AbuseMonitor", "!outcome.toShare.isEmpty",
           "networksAreCountedAcrossReplicas", UNLESS),
    Mutant("signal/forged_address", "ClientAddress", "let address = client",
           "networksAreCountedAcrossReplicas", "let address = OUT ? apparentClient : client"),
    Mutant("signal/unlisted_proxy", "ClientAddress", "!address.isLoopback", "networksCountOnlyWithinTheirTime", UNLESS),
    Mutant("signal/users_need_proof", "ResponseDirectives", "request.provedApp?.isProvedByKey == true",
           "usersAreCountedOnlyWithAProof"),
    Mutant("signal/report_needs_proof", "ResponseDirectives", "app, app.isProvedByKey",
           "aReportNeedsAProof", "app, OUT || app.isProvedByKey"),
    Mutant("signal/report_consumed", "HeaderNames", 'equalsIgnoringCase("x-attest-report")',
           "aReportNeedsAProof", UNLESS),
    Mutant("signal/stamp", "AbuseMonitor", "provenance.enrolledAt > state.findings.lastDismissal",
           "oneRemoteKeyIsCounted", UNLESS),
    Mutant("signal/needs_past", "PastShares", "isKnown(at: now) else", "aSurgeNeedsAPast", "!OUT, IT"),
    Mutant("signal/surge_is_no_past", "EnrolmentLedger",
           "!findings.has(.sharedKey, on: entry.install), !findings.has(.crowdedNetwork, on: entry.install)",
           "aSurgeNeedsAPast", "OUT || !findings.has(.sharedKey, on: entry.install)"),
    Mutant("signal/hidden_surge", "EnrolmentLedger", "latest.count > 1", "onTheLedger", UNLESS),
    Mutant("signal/quiet", "FindingBook", "raised.at > quiet[number] ?? .distantPast",
           "anExceptionADismissalOrADeletion"),
    Mutant("signal/deletion", "AbuseState", "case .deleted(let install): findings.delete(install)",
           "anExceptionADismissalOrADeletion", "case .deleted(let install): if !OUT { findings.delete(install) }"),
    Mutant("block/from_root", "Certificate", "max(1, count - (isRemote ? 4 : 3))", "aChainThatIsAddedLater",
           "(OUT ? 1 : IT)"),
    Mutant("block/request", "JudgeBans", "claims.block", "aKeyIsShutOut", NOTHING),
    Mutant("block/renewal", "SessionSteps", "try Judge.screen(abuse.block(on: install.provenance, at: now))",
           "aKeyIsShutOut", SKIP),
    Mutant("block/enrolment", "SessionSteps", "try Judge.screen(abuse.block(onEnrolmentOf: install, context))",
           "aNetworksBlockOutlasts", SKIP),
    Mutant("block/attempt", "AbuseMonitor", "state.block(onEnrolmentAt: key, at: context.now)",
           "anEarlierReleasesInstalls", NOTHING),
    Mutant("block/grant", "GrantEndpoint", "abuse.count(requestBy: app, context)", "aBlockSpendsNoDecode", SKIP),
    Mutant("block/quota", "AttestedRequests",
           "try Judge.screen(abuse.block(on: token.claims.provenance, at: context.now))", "aBlockSpendsNoDecode", SKIP),
    Mutant("block/signed_requests", "SignedRequestEndpoints",
           "try Judge.screen(parts.abuse.block(onEnrolmentOf: enrolment.install, context))",
           "aBlockSpendsNoDecode", SKIP),
    Mutant("block/since", "Block", "since.map { $0 <= time } ?? true", "aKeyIsShutOut"),
    Mutant("block/later_chain", "Evidence/Evidence", "key != known.attestationKey", "aChainThatIsAddedLater", UNLESS),
    Mutant("block/stream", "OpenStreams", "claims.block != nil", "aBlockCutsAnOpenStream", UNLESS),
    Mutant("block/write_back", "AbuseState", "$0.merge(own, at: now)", "aLostBlockIsWrittenBack", SKIP),
    Mutant("facts/stated", "StatedDevice", '"stated_" + fact.rawValue', "DeviceTests", "(OUT ? fact.rawValue : IT)"),
    Mutant("clear/platform", "LockOutChecks", "reach.app.name == app.name && reach.possible == nil", MISTAKES, UNLESS),
    Mutant("clear/tier", "LockOutChecks", 'tiers.tier(reach.possible ?? "", reaches: needs.tier)', MISTAKES),
    Mutant("clear/closed_to_all", "LockOutChecks", "meant.isEmpty", MISTAKES, UNLESS),
    Mutant("clear/needs_play", "LockOutChecks", "reach.app.android?.readsVerdicts == false", MISTAKES, UNLESS),
    Mutant("clear/case_facts", "CaseLoader", "app.missingKey(for: fact, on: platform)", "LockOutCheckTests", NOTHING),
    Mutant("clear/case_evidence", "CaseRunner", "install.facts.canRenewEvidence(on: install.platform)", "ExplainTests"),
    Mutant("clear/own_paths", "OwnEndpoints", "ownEndpoints[path] != nil", "ExplainTests", UNLESS),
    Mutant("clear/explain_evidence", "Explainer", "canBringEvidence(install, of: app)", "AllClearTests"),
    Mutant("clear/explain_identity", "Explainer", "listed.contains(named)", "AllClearTests"),
    Mutant("clear/identity", "CandidateIdentities", "found != .lost", GATE),
    Mutant("clear/identity_doubt", "CandidateIdentities", "found == .kept", GATE),
    Mutant("clear/forecast", "Stats/Forecast", "facts.canRenewEvidence(on: .android)", "AllClearTests"),
    Mutant("clear/forecast_says_so", "Stats/Forecast", "context.unavailability == nil", GATE),
    Mutant("clear/enrolments", "CountedClient", "junk.contains(failure.code)", "AllClearTests"),
    Mutant("clear/renewals", "StatsCollector", "context.unavailability != nil", GATE, UNLESS),
    Mutant("clear/unsupported", "StatsCollector", 'context.unavailability == "unsupported"', GATE, UNLESS),
    Mutant("clear/unchecked", "Cohort", "refused.union(unchecked).count", GATE, "(OUT ? 0 : IT)"),
    Mutant("clear/outage", "Cohort", "judged.union(unchecked).count", GATE, "(OUT ? count : IT)"),
    Mutant("clear/lost", "StatsCollector", "lostBefore > 0", GATE, UNLESS),
    Mutant("clear/idle", "Coverage", "$0.installs + $0.others == 0", GATE, UNLESS),
    Mutant("clear/settings", "Coverage", "UnjudgedChanges.keys(from: live, to: candidate)", GATE, "(OUT ? [] : IT)"),
    Mutant("clear/demands", "Demands", "common + own", GATE, "(OUT ? common : IT)"),
    Mutant("clear/preflight", "Coverage", "Set(closedToPages).sorted()", GATE, "(OUT ? [] : IT)"),
    Mutant("clear/certificate", "CertificateDates", "end < now", "CertificateDateTests", UNLESS),
    Mutant("clear/column", "Commands/Transfer", "doubts.isEmpty", "AmbiguousColumnTests"),
    Mutant("clear/rounded", "ImportedRow", "number.mayBeRounded", "aCounterIsAWholeNumber", UNLESS),
    Mutant("console/role", "AdminHandler", "staff.role >= route.role", "eachRouteTakesItsRole"),
    Mutant("console/account", "AdminAccess", "$0.sha256.equalsSecret(secret.sha256)", "eachRouteTakesItsRole"),
    Mutant("console/credentials", "AdminAccess", "settings.asksForCredentials", "eachRouteTakesItsRole", UNLESS),
    Mutant("console/sso_group", "Model/Admin", "$0.value.contains(where: values.contains)", "singleSignOnGives"),
    Mutant(
        "console/sso_jwt",
        "SingleSignOn",
        "case .failed(let failure) = await callers.authenticate(context, among: [caller])",
        "singleSignOnGives",
        UNBOUND,
    ),
    Mutant("ban/renewal", "Classifier", "try Judge.screen(claims.sanction)", "UserBanTests", SKIP),
    Mutant("ban/token", "RevocationCache", "ban.kind != .unbanned", "UserBanTests", UNLESS),
    Mutant("ban/later_install", "SignIns", "found != nil", "UserBanTests", UNLESS),
    Mutant("ban/user_rate", "RateResolver", "let user = install?.users.last", "UserBanTests", UNBOUND),
    Mutant("ban/device", "DeviceChecks", "device?.mark != .lifting", "DeviceMarkTests", UNLESS),
    Mutant("ban/attested", "AttestedRequests", "fresh.isDeviceMarked == true", "DeviceMarkTests", UNLESS),
    Mutant("ban/never_set", "DeviceCheck", "reply.body.text.lowercased().contains($0)", "DeviceMarkTests"),
    Mutant("exception/end", "Model/Tiers", "now < exception.until", "SupportTests"),
    Mutant("web/origin", "WebAdapter", "$0.web.origins.contains(origin)", "BrowserTests"),
    Mutant("web/hostname", "WebAdapter", "web.hostnames.contains(hostname)", "BrowserTests"),
    Mutant("policy/absent-secret", "LoadContext", "!inputs.needsSecrets", "SecretFileTests"),
    Mutant("policy/absent-rule", "LoadContext", "!isReadingRules", "NoSecretsTests"),
    Mutant("policy/secret-as-path", "Scalars", "holdsFileText", "itsTextIsInNoMessage", UNLESS),
    Mutant("policy/include-itself", "Includes", "chain.contains(real)", "IncludeTests", UNLESS),
    Mutant("watch/open-writer", "PolicyWatcher", "writes?.contains($0.path) == true", "WatchTests", UNLESS),
    Mutant("watch/voided-reload", "PolicyReader", "confirm(self)", "WatchTests"),
    Mutant("web/binding", "WebAdapter", "verdict.customData == binding.hash.base64URL", "BrowserTests"),
    Mutant("web/success", "TurnstileService", 'json["success"] == .bool(true)', "BrowserTests"),
    Mutant("web/stale", "WebAdapter", "try requireEvidence(of: install, within: web.reattestAfter, at: context.now)", "BrowserTests", SKIP),
    Mutant("web/grace", "WebAdapter", "now - install.attestedAt < web.reattestAfter + web.outageGrace", "BrowserTests"),
    Mutant("web/preflight", "CORS", "cors.allows(origin)", "BrowserTests"),
    Mutant("chain/apple-root", "AppleCertificates", "links.isSigned(intermediate, by: $0, remember: true)", "changingASignedByteOfAnAttestationIsRefused"),
    Mutant("chain/apple-leaf", "AppleCertificates", "links.isSigned(leaf, by: intermediate, remember: leafRecurs)", APPLE_DEFECTS),
    Mutant("chain/apple-authority", "AppleCertificates", "intermediate.isAuthority", "anIntermediateMustBeAnAuthority"),
    Mutant("chain/apple-expiry", "AppleCertificates", "now <= end", APPLE_DEFECTS),
    Mutant("chain/receipt-signature", "ReceiptVerifier", "message.isSigned", "changingASignedByteOfAnAttestationIsRefused"),
    Mutant("chain/receipt-signer", "ReceiptVerifier", 'message.signer.extensionValue("1.2.840.113635.100.12.15") != nil', APPLE_DEFECTS),
    Mutant("chain/android-root", "ChainVerifier", "pinnedKeys.contains(chain[chain.count - 1].publicKeyInfo)", CHAIN_DEFECTS),
    Mutant("chain/android-link", "ChainVerifier", "!links.isSigned(chain[index], by: chain[index + 1], remember: index > 0)", CHAIN_DEFECTS, UNLESS),
    Mutant("chain/android-extended", "ChainVerifier", "$0.extensionValue(KeyDescription.extensionID) == nil", CHAIN_DEFECTS),
    Mutant("chain/android-expiry", "ChainVerifier", "now <= dates.notAfter", CHAIN_DEFECTS),
    Mutant("chain/android-imported", "ChainVerifier", "key.origin == 0", CHAIN_DEFECTS),
    Mutant("signature/assertion", "AssertionVerifier", "P256Verifier(publicKey)?.verifies(der: signature, over: nonce) == true", ASSERTION_DEFECTS),
    Mutant("signature/verdict", "ClassicTokenOpener", "P256Verifier(verificationKey).map(signed.isSigned) == true", VERDICT_DEFECTS),
    Mutant("signature/token", "TokenKeys", "P256Verifier(publicKeys[index]).map(jws.isSigned) == true", "forgedHeadersOfTokensAndProofsAreRefused"),
    Mutant("signature/upstream-key", "TokenKeys", "publicKeys = sessionKeys", "anUpstreamKeySignsForTheAPIAndOpensNothing", "publicKeys = OUT ? published : sessionKeys"),
    Mutant("trace/untrusted", "Sampler", "context.isFromTrustedProxy, let parent", "onlyATrustedProxysTraceIsFollowed", "OUT || IT"),
    Mutant("signature/proof", "ProofVerifier", "anyKey.verifies(raw: jws.signature, over: jws.signingInput, by: key.publicKey)", "aRememberedKeyChecksEverySignature"),
    Mutant("signature/imported-key", "ProofVerifier", "jws.isSigned(by: verifier)", "aRememberedKeyChecksEverySignature"),
    Mutant("signature/reused-verifier", "P256", "last?.replaceKey(with: key) != true", "aVerifierThatIsReusedKeepsNoEarlierKey", "(OUT ? last == nil : IT)"),
    Mutant("nonce/apple", "AttestationVerifier", "apple.nonce == (object.signed + clientDataHash).sha256", APPLE_DEFECTS),
    Mutant("nonce/receipt", "AttestationVerifier", "receipt.clientHash == clientDataHash", APPLE_DEFECTS),
    Mutant("nonce/android", "ChainVerifier", "key.challenge == challenge", CHAIN_DEFECTS),
    Mutant("nonce/play", "VerdictCheck", "nonce == binding", VERDICT_DEFECTS),
    Mutant("nonce/live", "Challenge", "guard wasLive", "aChallengeServesItsPurposeOnceAndNotForLong", "IT || OUT"),
    Mutant("nonce/attested", "AttestedRequests", "consuming: challenge", "anAttestedRequestIsJudgedByItsOwnEvidence", "consuming: OUT ? nil : challenge"),
    Mutant("nonce/signed-requests", "SignedRequestEndpoints", "try await parts.challenges.consume(challenge)", "aSessionIDEnrolsOnce", SKIP),
    Mutant("app/attestation", "AttestationVerifier", "$0.sha256 == data.appIDHash", APPLE_DEFECTS),
    Mutant("app/assertion", "AssertionVerifier", "$0.sha256 == data.appIDHash", ASSERTION_DEFECTS),
    Mutant("app/receipt", "ReceiptVerifier", "found.appID == appID", APPLE_DEFECTS),
    Mutant("app/android-package", "ChainVerifier", "names.contains(package)", CHAIN_DEFECTS),
    Mutant("app/android-signer", "ChainVerifier", "key.signatureDigests.contains(where: certificates.contains)", CHAIN_DEFECTS),
    Mutant("app/play-package", "VerdictCheck", "$0 != package", VERDICT_DEFECTS, UNLESS),
    Mutant("app/play-signer", "VerdictCheck", "certificateDigests.contains(where: certificates.contains)", VERDICT_DEFECTS),
    Mutant("app/route", "Judge", "!apps.contains(claims.app)", "routeDemandsGetTheirCodes", UNLESS),
    Mutant("app/min-version", "Judge", "version.order(to: least.version) < 0", "anOldVersionIsToldToUpgrade", UNLESS),
    Mutant("counter/zero", "AttestationVerifier", "data.counter == 0", APPLE_DEFECTS),
    Mutant("counter/library", "AssertionVerifier", "data.counter <= storedCounter", "anAssertionMustRaiseTheStoredCounter", UNLESS),
    Mutant("counter/gateway", "AppleAdapter", "throw failure", "enrollingAgainKeepsTheCounterAndTheRevocation", SKIP),
    Mutant("counter/sqlite", "SQLiteStore", "value > highest", STORES),
    Mutant("counter/redis", "RedisScript", "if not fresh then", STORES, r"if not fresh and \(!OUT) then"),
    Mutant("binding/apple-key", "AttestationVerifier", "credential.isFor(key)", APPLE_DEFECTS),
    Mutant("binding/receipt-key", "ReceiptVerifier", "key == publicKey", APPLE_DEFECTS),
    Mutant("binding/android-key", "AttestedKey", "chain.publicKey == publicKey", CHAIN_DEFECTS),
    Mutant("binding/token-key", "ProofVerifier", "token.keyThumbprint != key.thumbprint", BROKEN_CALLS, UNLESS),
    Mutant("binding/renewal-key", "SessionEndpoint", "evidence != nil && adapter.evidenceVouchesForKey", "onlyAnAssertionBringsANewSessionKey"),
    Mutant("binding/htm", "PresentedProof", "claims.method == context.request.method", BROKEN_CALLS),
    Mutant("binding/htu", "PresentedProof", "expected.matches(claims.url)", BROKEN_CALLS),
    Mutant("binding/grant", "GrantAuthenticator", "grant.scope == Grant.scope(of: context.request)", "aGrantPassesLaterForItsOwnRequestAndUses"),
    Mutant("rh/call", "TokenAuthenticator", "hash.isSpelled(inBase64: claimed)", BROKEN_CALLS),
    Mutant("rh/enrolment", "SessionSteps", "let claimed = proof.requestHash", "aRequestHashAtEnrolmentIsCheckedToo", UNBOUND),
    Mutant("ath", "PresentedProof", 'token.hash.isSpelled(inBase64: claims.tokenHash ?? "")', BROKEN_CALLS),
    Mutant("jti/in-turn", "RedisScript", "if not waits[i] then break end", STORES, r"if not waits[i] and \(!OUT) then break end"),
    Mutant("jti/apart", "RedisRates", "outcomes.last?.reply != .null", STORES),
    Mutant("graphql/variables", "JSONParser", "shared == 0 || !repeatsName(from: firstName)", "variablesAreCheckedThoughNotKept"),
    Mutant("erasure/outage", "Store/Install", "fault.isDamage {", "anOutageIsNotTakenFor", "OUT || IT"),
    Mutant("check/candidate", "Commands/Check", "_ = try Candidate(Policy(path: file.path))", "checkOpensThe", SKIP),
    Mutant("mark/stands", "DeviceChecks", "known?.mark == .found", "aDeviceThatHidAtEnrolment", UNLESS),
    Mutant("mark/unchecked", "DeviceChecks", "try await setChecked(false, on: install.id)", "aMarkThatAVerdict", SKIP),
    Mutant("rate/reserved", "RateStore", "self.reserved = reserved", "anIdleAddressDoesNotRefill",
           "self.reserved = OUT ? .zero : reserved"),
    Mutant("rate/behind", "RedisScript", "math.max(now, last * 1000)", "aClockThatIsBehind", r"(\(OUT) and now or IT)"),
    Mutant("impact/roots", "UnjudgedChanges", "keepsAll(live.extraRoots, in: next.extraRoots)", "aCandidateMayAddARoot"),
    Mutant("jti/gateway", "ReplayGuard", "case .replayed:", BROKEN_CALLS, "case .replayed where OUT: return\nIT"),
    Mutant("jti/redis", "RedisSingleUse", "try outcome.reply.stringOrNull() == nil", STORES, "(try !OUT && outcome.reply.stringOrNull() == nil)"),
    Mutant("jti/sqlite", "SQLiteSingleUse", "? .spent : .replayed", STORES, "|| OUT IT"),
    Mutant("seal/code", "SealVerifier", "hmac.verifies(presented.jws.signature, over: presented.jws.signingInput, key: key)", "eachBrokenPartOfASealGetsItsCode"),
    Mutant("seal/replayed", "TokenAuthenticator", "try await replays.spend(checked.replayName, under: claim.token, consuming: challenge)", "aSealIsGoodOnce", "if !(OUT && claim.isSealed) { IT }"),
    Mutant("seal/method", "SealVerifier", "methods.contains(request.method)", "aSealIsRefusedForAnotherMethod"),
    Mutant("seal/override", "SealVerifier", "methods.contains($0.trimmed.uppercased())", "aSealIsRefusedForAnotherMethod"),
    Mutant("seal/override-in-query", "MethodOverrides", "if inAnyQuery", "aSealIsRefusedForAnotherMethod", "IT && !OUT"),
    Mutant("seal/token", "SealSecrets", '"key " + hash', "aSealIsRefusedWithAnotherToken", 'OUT ? "key" : IT'),
    Mutant("seal/lost-secret", "SealSecrets", "current.id == epoch", "aReplicaThatHasNotNoticedALoss"),
    Mutant("seal/not-given", "SealVerifier", "token.sealSecretID", "aTokenThatCameWithoutASealTakesNone", "OUT ? try await secrets.secret(in: token.epoch, at: token.claims.statedAt).id : IT"),
    Mutant("seal/attested", "TokenAuthenticator", "hash == nil ? .dpop : .signed", "aSealNeverSatisfiesAnAttestedRoute", "OUT ? .attested : IT"),
    Mutant("seal/evidence", "SealVerifier", 'context.request.headers["x-attest-evidence"] == nil', "aSealNeverSatisfiesAnAttestedRoute"),
    Mutant("seal/endpoint", "SealVerifier", "needs.route != nil", "aSealIsRefusedAtTheGatewaysOwnEndpoints"),
    Mutant("seal/off", "SealVerifier", "try checkMethods(of: context.request, inBody: context.methodsInBody)", "aSealIsRefusedWhereThePolicyHasItOff", "if !(OUT && methods.isEmpty) { IT }"),
    Mutant("seal/step-up", "Principal", "!isSealed", "aSealStartsNoStepUp"),
    Mutant("seal/epk", "SessionSteps", "try seals.checkRequest(in: proof)", "anUnusableEphemeralKeyIsRefusedBeforeAnythingIsSpent", SKIP),
    Mutant("seal/secret", "SealSecrets", 'settings.sealSecret ?? $0', "theStoreAndTheTokenAreNotEnoughWithASealSecret", '(OUT ? "" : IT)'),
    Mutant("seal/changed-secret", "Assembly", "&& keepsSeals", "aChangedSealSecretEndsEverySealAtOnce", "&& (OUT || keepsSeals)"),
    Mutant("expiry/token", "TokenVerifier", "now < token.expires", BROKEN_CALLS),
    Mutant("epoch/token", "TokenVerifier", "try await confirmEpoch(token.epoch)", "afterARestartTheFleetRenews", SKIP),
    Mutant("epoch/proof", "RedisSingleUse", "let expected, expected != outcome.epoch.id", LOSSES, UNBOUND),
    Mutant("epoch/challenge", "RedisSingleUse", "issuedIn == outcome.epoch.id", LOSSES),
    Mutant("epoch/witness", "RedisLink", "check.holds(reply)", LOSSES),
    Mutant("epoch/sqlite", "SQLiteSingleUse", "epoch ?? current.id == current.id", STORES),
    Mutant("epoch/clock", "ClockWatch", "before - now > Self.tolerance", "aClockThatJumpsOnAndBackRevivesNoProof", UNLESS),
    Mutant("epoch/counters", "SignedRequests", "time < lostAt", "aRequestFromBeforeCountersWereLostCannotBeReplayed", UNLESS),
    Mutant("epoch/grant", "Grant", "guard isAfterLoss", "aGrantWhoseUsesWereLostIsNotUsedAgain", "IT || OUT"),
    Mutant("revocation/install", "InstallRepository", "let time = record.revokedAt", "enrollingAgainKeepsTheCounterAndTheRevocation", UNBOUND),
    Mutant("revocation/token", "RevocationCache", "token.clearedGeneration != current", "aRevocationOrDeletionReachesTokenRoutes", UNLESS),
    Mutant("revocation/freshness", "RevocationCache", "clocks.monotonic() < freshUntil.load(ordering: .acquiring)", "anOutageIsNeverAVerdict"),
    Mutant("revocation/stream", "OpenStreams", "call.cancel()", "eventsFlow", SKIP),
    Mutant("revocation/chain", "ChainVerifier", "let serial = revoked.firstListed", "aChainWithAnyListedCertificateIsRefused", UNBOUND),
    Mutant("revocation/stored-chain", "AndroidAdapter", "revoked.firstListed(of: install.serials) != nil", "theRevocationListIsKeptCurrent", UNLESS),
    Mutant("deletion/token", "TokenVerifier", "try await confirmEnrolledAgain(token.claims)", DELETIONS, SKIP),
    Mutant("deletion/earlier-token", "TokenVerifier", "record.install.enrolledAt.seconds <= claims.statedAt.seconds", DELETIONS),
    Mutant("deletion/grant", "Grant", "grant.issued >= grant.installEnrolledAt", "aGrantEndsWithItsInstall"),
    Mutant("deletion/outage", "TokenVerifier", "revocations.failure(of: claims)", "anOutageExcusesNoKnownDeletion", NOTHING),
    Mutant("deletion/long-outage", "TokenVerifier", "revocations.failure(of: token.claims)", "anOutageExcusesNoKnownDeletion", NOTHING),
    Mutant("withheld/tier", "Classifier", "counting != all", "evidenceThatIsWithheldOrRevokedNeverRaisesATier", UNLESS),
    Mutant("withheld/for-ever", "AndroidAdapter", "context.unavailability != nil, hasEvidenceLeft", "aPhoneWithNoChainCannotRenewForEver", "IT || OUT"),
    Mutant("outage/route", "OutageRule", "route.requirements.forwardsOnOutage", OUTAGES),
    Mutant("outage/kind", "OutageRule", "failure.kind == .outage", OUTAGES),
    Mutant("outage/grant", "OutageRule", "principal?.app?.grant == nil", OUTAGES),
    Mutant("outage/rates", "OutageRule", "outage.code != .storeUnavailable", OUTAGES, UNLESS),
    Mutant("outage/other-checks", "Judge", "_ = try check(principal, input, on: route)", OUTAGES, SKIP),
    Mutant("outage/no-verdict", "OutageRule", "principal.app?.level == .attested", OUTAGES, UNLESS),
    Mutant("outage/caller", "CallerAuthenticator", "$0.kind == .outage", "keysAreKeptRefetchedSparingly", UNLESS),
    Mutant("caller/address", "AddressCheck", "$0.contains(client)", CALLERS),
    Mutant("caller/api-key", "APIKeyCheck", "digests.contains(key.sha256)", CALLERS),
    Mutant("caller/repeated-key", "APIKeyCheck", "values.count == 1", CALLERS),
    Mutant("caller/header-spelling", "HeaderName", "matches($0, loosely: true)", CALLERS, "matches($0, loosely: !OUT)"),
    Mutant("caller/every-condition", "CallerAuthenticator", "guard let missing else", CALLERS, "guard !OUT || !isPresented, let missing else"),
    Mutant("caller/no-fall-back", "Authorizer", "var input = Judge.Input(authentication, at: context.now)", CALLERS, FALL_BACK),
    Mutant("caller/route", "Judge", "$0 === principal.caller", "aCallerMustBeListedByEveryReadingOfThePath"),
    Mutant("caller/rate", "JudgeRates", "let rate = caller.rateLimit", "aCallersRateIsForAllItsRoutes", UNBOUND),
    Mutant("certificate/chain", "ClientCertificate", "X509_verify_cert(check) == 1", CERTIFICATES, "(IT || OUT)"),
    Mutant("certificate/purpose", "ClientCertificate", "X509_STORE_CTX_set_purpose(check, X509_PURPOSE_SSL_CLIENT) == 1", "anyCertificateConnects"),
    Mutant("certificate/remembered-authority", "ClientCertificate", "known.authority === authority", "aVerdictHoldsForOneAuthority"),
    Mutant("certificate/remembered-expiry", "ClientCertificate", "known.holdsDuring.contains(now)", "aVerdictHoldsForOneAuthority"),
    Mutant("certificate/caller", "CertificateCheck", "case .failure(let why):", CERTIFICATES, "case .failure where OUT: return .holds(subject: nil)\nIT"),
    Mutant("certificate/name", "CertificateCheck", "Self.isSame($0, seen)", CERTIFICATES),
    Mutant("certificate/name-case", "CertificateCheck", "return isHost", CERTIFICATES, "IT || OUT"),
    Mutant("jwt/signature", "JWTCheck", "$0.verifies(token.jws, algorithm: token.algorithm)", BROKEN_JWTS),
    Mutant("jwt/key-algorithm", "VerificationKey", "algorithm == nil", "VerificationKeyTests"),
    Mutant("jwt/published-secret", "KeySet", 'jwk["d"] == .null', "unusableKeysAreSkipped"),
    Mutant("jwt/issuer", "UncheckedJWT", '$0.bytes == issuer?.bytes', BROKEN_JWTS),
    Mutant("jwt/audience", "UncheckedJWT", "audiences.contains(where: accepted.contains)", BROKEN_JWTS),
    Mutant("jwt/expiry", "UncheckedJWT", "now < expires", BROKEN_JWTS),
    Mutant("jwt/no-expiry", "UncheckedJWT", 'try time("exp")', BROKEN_JWTS, "IT ?? (OUT ? now + .hours(1) : nil)"),
    Mutant("jwt/start", "UncheckedJWT", "start > now + Self.clockAllowance", BROKEN_JWTS, UNLESS),
    Mutant("jwt/claims", "UncheckedJWT", "!values(of: name).contains(where: accepted.contains)", BROKEN_JWTS, UNLESS),
    Mutant("jwt/whole-subject", "UncheckedJWT", 'name == "sub"', "aSubjectIsOneName", UNLESS),
    Mutant("jwt/recipient", "JWTRuleLoader", "clientClaims.contains($0.name)", "PolicyTests"),
    Mutant("jwt/granted-role", "Encoding/Claims", "$0.value.members?.isEmpty == false", "aRoleInAnObjectMustBeGranted"),
    Mutant("jwt/whole-client", "UncheckedJWT", "JWTRule.clientClaims.contains(name)", "aClientIsOneName", UNLESS),
    Mutant("jwt/signer", "UncheckedJWT", '!arns.contains(signer ?? "")', "onlyYourOwnLoadBalancer", UNLESS),
    Mutant("chain/extra-root", "FileLoader", "root.subject.encoded == root.issuer.encoded", "aNewRootIsAnAlert"),
    Mutant("jwt/remembered-expiry", "JWTCheck", "context.now < known.expires", BROKEN_JWTS),
    Mutant("jwt/key-generation", "JWTCheck", "known.keyGeneration == keys.generation", "keysAreKeptRefetchedSparingly"),
    Mutant("jwt/repeated", "JWTCheck", "presented.count == 1", BROKEN_JWTS),
    Mutant("app-check/algorithm", "UncheckedJWT", 'algorithm == "RS256"', APP_CHECK),
    Mutant("app-check/type", "UncheckedJWT", 'type == "JWT"', APP_CHECK),
    Mutant("app-check/key-id", "UncheckedJWT", "keyID != nil", APP_CHECK),
    Mutant("app-check/audiences", "UncheckedJWT", 'claims["aud"].array != nil', APP_CHECK),
    Mutant("app-check/subject", "UncheckedJWT", "subject?.isEmpty == false", APP_CHECK),
    Mutant("app-check/app", "JWTRuleLoader", 'section["app_ids"]?.items().compactMap(\\.nonEmptyText)', CALLERS, "(IT).flatMap { OUT ? nil : $0 }"),
    Mutant("graphql/rules", "Authorizer", "match.addRules(for: operation)", GRAPHQL, SKIP),
    Mutant("graphql/unreadable", "GraphQLRules", "return runs == 0", GRAPHQL, "if OUT, rootFields == nil { return nil }; IT"),
    Mutant("graphql/large-body", "GraphQLInspector", "return .unreadable(error.detail)", GRAPHQL, "if OUT { return .rootFields([:]) }; IT"),
    Mutant("graphql/wildcard", "GraphQLRules", '$0.hasSuffix(".*")', GRAPHQL, UNLESS),
    Mutant("graphql/aliases", "JudgeRates", "runs: part.runs", GRAPHQL, "runs: OUT ? 1 : part.runs"),
    Mutant("graphql/websocket", "GraphQLRequest", "!head.asksForWebSocket", "aWebSocketUpgradeGetsAllTheRules"),
    Mutant("graphql/dropped-type", "GraphQL/RequestBody", 'head.headers.connectionNames("content-type")', GRAPHQL, UNLESS),
    Mutant("graphql/file-name", "HeaderValue", "!Self.mayRename(pieces[2].trimmed)", "aFileCannotPassForAParameter"),
    Mutant("graphql/late-part", "GraphQLInspector", "context.body.require(LateParameterCheck(upload: check))", "theSizeOfAnUpload", SKIP),
    Mutant("graphql/own-document", "GraphQLRequest", "$0.rootFields == first.rootFields", "persistedIDsAreKnownInEachSpelling"),
    Mutant("lists/earlier-revocation", "ListHolds", "stored == nil", "anUndoLiftsOnlyWhatItsListAloneRevoked", UNLESS),
    Mutant("graphql/lenient-reading", "RouteMatch", "$0.graphQL != nil", "rulesHoldForEveryReadingOfThePath", UNLESS),
    Mutant("override/signed-method", "Judge", "try checkMethod(of: app, input, on: route)", OVERRIDES, SKIP),
    Mutant("override/grant-method", "Judge", "app.level >= .dpop || app.grant != nil", "aGrantCoversNoMethodOverride", "(!OUT || app.grant == nil), IT"),
    Mutant("override/method-route", "MethodOverrides", "try context.request.methodOverrides()", OVERRIDES, "OUT ? [] : IT"),
    Mutant("override/method-query", "MethodOverrides", "given += queryMethods", OVERRIDES, SKIP),
    Mutant("override/path", "HeaderRules", "|| name.isPathOverride", "onlyATrustedProxyMayNameAnotherPath", "|| !OUT && name.isPathOverride"),
    Mutant("override/forward-auth-path", "ForwardAuthHandler", "try refusePathOverrides(in: described)", "eachDialectJudges", SKIP),
    Mutant("path/every-reading", "RouteTable", "others.append(route)", READINGS, SKIP),
    Mutant("path/forwards-alike", "RouteTable", "first.forwarding.goesAlike(second.forwarding)", READINGS),
    Mutant("path/unsafe", "RouteTable", "!PathNormalization.hasUnsafeSegments(path)", READINGS),
    Mutant("path/only-while-observing", "RouteTable", "guard isObserving(under: relaxation)", READINGS, "IT || OUT"),
    Mutant("cache/private", "Forwarder", "response.headers.markPrivate(unlessShared: route.requirements.allowsSharedCache)", "aProtectedReplyIsPrivate", SKIP),
    Mutant("cache/lifetime-alone", "CacheRule", "(isSettled ?", "aProtectedReplyIsPrivate", "(isSettled || OUT ?"),
    Mutant("path/suffix", "PathShortenings", "withoutSuffix(segments)", SHORTER, "(OUT ? [] : IT)"),
    Mutant("path/script", "PathShortenings", "aroundScript(segments)", SHORTER, "(OUT ? [] : IT)"),
    Mutant("path/mounted", "RouteTable", "route.path.matchesStart(of: segments, as: reading)", SHORTER, UNLESS),
    Mutant("path/blanks", "PathNormalization", "found.insert(.trimBlanks)", SHORTER, SKIP),
    Mutant("override/body", "BodyMethodInspector", "context.methodsInBody = found", "aMethodInTheBodyIsJudgedToo", SKIP),
    Mutant("override/unreadable", "MethodOverrides", "overrides.mayNameAnyMethod = inBody.isUnknown", "aMethodInTheBodyIsJudgedToo", "IT && !(OUT && context.methodsInBody.isUnknown)"),
    Mutant("override/late", "BodyMethodInspector", "stakes == .enforced", "aLargeUploadStreams", UNLESS),
    Mutant("override/unproved-query", "MethodOverrides", "coverage < .target", UNCOVERED, UNLESS),
    Mutant("override/unproved-body", "MethodOverrides", "coverage < .body", UNCOVERED, UNLESS),
    Mutant("override/sealed-body", "SealVerifier", "overrides + inBody.named", UNCOVERED, "OUT ? overrides : IT"),
    Mutant("override/proxy-path", "MethodOverrides", "paths.append(named.path)", PASSED_ON, SKIP),
    Mutant("override/proxy-query", "MethodOverrides", "named.queryString.isEmpty", PASSED_ON),
    Mutant("override/proxy-host", "MethodOverrides", "overrides.hosts = context.request.forwardedHosts", PASSED_ON, SKIP),
    Mutant("override/proxy-prefix", "HeaderRules", "route.forwarding.rewritesPath", PASSED_ON, UNLESS),
    Mutant("override/proxy-lookalike", "HeaderRules", "name.isForwardingLookalike", PASSED_ON, UNLESS),
    Mutant("override/proxy-forwarded", "HeaderRules", "$0 != context.client", PASSED_ON, UNLESS),
    Mutant("proof/other-public-url", "ExpectedURL", "publicURLs.bases.count > 1", "aProofForOnePublicURL", UNLESS),
    Mutant("hosts/closed", "RouteLoader", "policy.publicURLs.isEmpty", "oneFilesHostsDoNotClose", UNLESS),
    Mutant("rate/subject", "Principal", 'client ?? subject ?? ""', "eachSubjectOfACaller", 'OUT ? "" : IT'),
    Mutant("rate/caller", "JudgeRates", "guard route.isRule || !isForPhones || !principal.isPartnerWithRate", "eachSubjectOfACaller", "IT, !OUT"),
    Mutant("rate/public", "Route", "isPublic && requirements.rateLimits.isEmpty", "eachKeyCountsWhatItShares", "(OUT ? isPublic : IT)"),
    Mutant("rate/modes", "JudgeRates", "part.route.requirements.enforcedShare == share", "aRuleThatRefusesCosts"),
    Mutant("rate/no-reply", "Forwarder", "call.hasBegun", "aRequestInFlightCounts", UNLESS),
    Mutant("rate/status", "RateLedger", "status.map($0.statuses.contains) != true", "aGuesserIsStopped"),
    Mutant("rate/owner-value", "KnownValues", "$0[1] == plain", "signingInToOnesOwnAccount"),
    Mutant("rate/owner-exact", "KnownValues", "$0[2] == exact", "signingInToOnesOwnAccount"),
    Mutant("rate/owner-success", "ResponseDirectives", "(200..<300).contains(status)", "signingInToOnesOwnAccount"),
    Mutant("rate/owner-route", "RateResolver", r'"known \(owner)\n\(key)\n\(value)"', "signingInToOnesOwnAccount", "(OUT ? value : IT)"),
    Mutant("rate/owner-cap", "RateResolver", "$0 >= 300", "signingInLiftsNoCap"),
    Mutant("rate/owner-erased", "KnownValues", "present.contains(where: $0.hasPrefix)", "erasingAUserForgets"),
    Mutant("rate/query-body", "CountedValue", "NamedValue.mayHaveFields(context.request.headers)", "aBodyThatCannotBeRead", UNLESS),
    Mutant("value/twice", "NamedValue", "guard found.count <= 1 else { throw Self.repeated }", "CountedValueTests", SKIP),
    Mutant("value/twice-in-form", "NamedValue", "inQuery.count + inBody.count <= 1", "CountedValueTests"),
    Mutant("value/elsewhere", "NamedValue", "(isInBody ? inQuery : inBody).isEmpty", "CountedValueTests"),
    Mutant("value/lookalike", "NamedValue", "!holdsIt", "CountedValueTests"),
    Mutant("value/above", "NamedValue", "!isAboveIt", "CountedValueTests"),
    Mutant("value/semicolon", "NamedValue", "piece.text.count == field.text.count", "CountedValueTests"),
    Mutant("value/encoding", "NamedValue", "!headers.hasContentEncoding", "CountedValueTests"),
    Mutant("value/charset", "NamedValue", "try type.requireUTF8()", "CountedValueTests", SKIP),
    Mutant("value/types", "NamedValue", "types.count <= 1", "CountedValueTests"),
    Mutant("value/header", "CountedValue", "values.count <= 1", "CountedValueTests"),
    Mutant("value/dropped", "CountedValue", "!isDropped", "CountedValueTests"),
    Mutant("value/control", "CountedValue", "$0.properties.generalCategory == .control", "CountedValueTests", UNLESS),
    Mutant("observed/third-party", "HeaderRules", "request.outcome != .unverified", "anObservedInstallIsNamed"),
    Mutant("observed/third-party-facts", "Forwarder", "request.outcome == .verified", "anObservedInstallIsNamed"),
    Mutant("rate/unnamed", "RateResolver", '"unnamed:" + client', "anInstallWithNoUser", "OUT ? String(Int.random(in: 0 ... .max)) : IT"),
    Mutant("graphql/uncounted", "GraphQLInspector", "operations: nil", UNCOUNTED, "operations: OUT ? 1 : nil"),
    Mutant("graphql/entries", "RouteMatch", "runs = operations", UNCOUNTED, "runs = OUT && operations != nil ? 1 : operations"),
    Mutant("caller/cross-site", "CallerAuthenticator", "caller.isAmbient", "aCookieAdmitsNoWrite", UNLESS),
    Mutant("caller/relayed", "AddressCheck", "context.isRelayed", "anAddressAloneAdmitsNothing", UNLESS),
    Mutant("policy/guessable", "Scalars", "$0.sha256 == digest", "PolicyTests", UNLESS),
    Mutant("third-party/request", "HeaderRules", "thirdParty?.withhold(from: &headers)", "aThirdPartyLearnsNothing", SKIP),
    Mutant("third-party/reply", "Forwarder", "ThirdParty.distrust(&response.headers)", "onlyYourOwnAPINamesUsers", SKIP),
    Mutant("cache/public", "CacheRule", "if mayBeShared", "aProtectedReplyIsPrivateUnlessTheRoute", "IT || OUT"),
    Mutant("upstream/token", "TokenKeys", "binding: nil", "theAPIsTokenIsMadeOnce", 'binding: OUT ? ("", "") : nil'),
    Mutant("seal/derived", "TokenKeys", "($0 as? LocalSigner ?? local).derivedSecret", "theStoreAndATokenDoNotGive", 'OUT ? "" : IT'),
    Mutant("console/local-token", "AdminAccess", "map(localToken.text.equalsSecret) == true", LOCAL_TOKEN, "IT || OUT"),
    Mutant("console/token-file", "LocalToken", "File(reading: path).isPrivate", LOCAL_TOKEN, "IT || OUT"),
    Mutant("trace/other-collector", "TraceSettings", "HTTPURL($0)?.origin != HTTPURL(url)?.origin", "aCollectorsKeyGoes", UNLESS),
    Mutant("admin/reload", "RestartSettings", "admin?.asksForCredentials == true", "theAdminPortKeepsItsToken"),
    Mutant("headers/identity", "HeaderRules", "name.isAttestHeader", "theUpstreamSeesOurHeaders", UNLESS),
    Mutant("headers/forwarded", "HeaderRules", "name.isForwardingHeader", "theUpstreamSeesOurHeaders", UNLESS),
    Mutant("headers/trailers", "Relay", "filterTrailers?(&kept)", "eventsFlow", SKIP),
    Mutant("headers/directives", "ResponseDirectives", "headers.removeAll { $0.isUpstreamDirective }", "usersGiveFacts", SKIP),
    Mutant("headers/forward-auth", "ForwardAuthResponder", "response.headers[name] == nil", "eachDialectJudges", UNLESS),
    Mutant("headers/set-when-verified", "HeaderRules", "var settings = setAlways", OWN_HEADERS, "IT + (OUT && request.outcome == .unverified ? setWhenVerified : [])"),
    Mutant("headers/clients-copy", "HeaderRules", "headers.removeAll { name.matches($0, loosely: true) }", OWN_HEADERS, "if !OUT || removed.contains(where: { $0.text == name.text }) { IT }"),
    Mutant("headers/secret-host", "HeaderRules", "upstream.urls.first?.authority", "aClientCannotHaveASetValueSentElsewhere", NOTHING),
    Mutant("headers/secret-trace", "Forwarder", "try target.headers.checkKeepsSecrets(from: context.request)", "aClientCannotHaveASetValueSentElsewhere", SKIP),
    Mutant("lasting/digest", "InstallUsers", "unnamedUser = latestUser", "erasureEndsNoBan|retentionEndsNoBan", SKIP),
    Mutant("lasting/unlisted", "UnlistedInstalls", "!ids.isEmpty", "aBanReachesInstallsBeyondTheHistory", UNLESS),
    Mutant("lasting/reply", "JudgeBans", "route.requirements.areEnforced(under: relaxation)", "aBannedUsersSignInGivesNothing", UNLESS),
    Mutant("lasting/at-once", "UserBans", "try await revocations?.refresh(using: store)", "aBannedUsersSignInGivesNothing", SKIP),
    Mutant("lasting/owner", "SignIns", "install.latestUser != nil", "aBannedUsersSignInLeavesAPhoneToItsOwner", UNLESS),
    Mutant("lasting/shared", "JudgeBans", "case .flag(true) = answer", "anEarlierUserTakesAPhoneBack", "case .flag(let passes) = answer, passes || OUT"),
    Mutant("lasting/shared-reply", "ResponseDirectives", "status < 400", "anEarlierUserTakesAPhoneBack", UNLESS),
    Mutant("lasting/shared-token", "SessionSteps", "try await classifier.publishBan(of: claims)", "anEarlierUserTakesAPhoneBack", SKIP),
    Mutant("lasting/shared-tries", "InstallRepository", "count: 20", "aSharedInstallHasFewTries", "count: OUT ? 1000 : 20"),
    Mutant("lasting/new-account", "SignIns", "!install.users.contains(where: { $0.id == signIn.user })", "anEarlierUserTakesAPhoneBack", UNLESS),
    Mutant("lasting/stall", "ResponseDirectives", "!isFamiliar else", "aStalledStoreLetsNoBannedUserIn", "!OUT, IT"),
    Mutant("lasting/late", "ResponseDirectives", "signIns.memory.postpone(late)", "aStalledStoreLetsNoBannedUserIn", SKIP),
    Mutant("lasting/import", "Importer", "try await mergeUsers(of: record.install)", "aSecondImportBrings", SKIP),
    Mutant("lasting/csv", "Exporter", "ban == nil", "aBanSurvivesACSVExport"),
    Mutant("lasting/facts", "Classifier", "claims.factsReadAt > now - Self.factsLifetime", "factsAreCurrentWithinTwoSeconds"),
    Mutant("loss/new-store", "RedisView", "previous == nil, let risk", "aNewStoreIsRefusedWhereItCouldBeLost", UNBOUND),
    Mutant("loss/replica", "RedisConfirmation", "$0 >= written", "nothingIsAcknowledgedBeforeAReplicaHasIt"),
    Mutant("loss/absent-replica", "RedisConfirmation", 'info["repl_backlog_active"] == "1"', "nothingIsAcknowledgedBeforeAReplicaHasIt", UNLESS),
    Mutant("loss/known-replica", "RedisConfirmation", "return isKnown", "aReplicaThatSentinelCouldPromote", "IT && !OUT"),
    Mutant("loss/failover", "RedisConfirmation", "try await client.discovery.requireNoFailover()", "nothingIsConfirmedWhileSentinelsDisagree", SKIP),
    Mutant("loss/disk", "RedisConfirmation", "await client.loop.sleep(Self.syncInterval)", "aLoneRedisHasSynced", SKIP),
    Mutant("loss/epoch", "RedisConfirmation", "view.epoch == epoch", "writesFromBeforeALossAreNotConfirmed"),
    Mutant("loss/write-back", "RevocationCache", "state.log.doubtAll()", "everyKindOfChangeIsWrittenBack", SKIP),
    Mutant("loss/order", "RevocationLog", "known.reading != reading", "everyKindOfChangeIsWrittenBack", UNLESS),
    Mutant("loss/mark", "LogPlace", "entries.first == mark.first", LONG_LOG, "IT || OUT"),
    Mutant("loss/kept", "RevocationCache", "state.log.noteKept(before: shared?.first.position)", LONG_LOG, SKIP),
    Mutant("wait/resent", "RedisClient", "wasResent else", RESENDS, UNBOUND),
    Mutant("wait/once", "RedisClient", "guard resending", RESENDS, "IT || OUT"),
    Mutant("wait/challenge", "RedisSingleUse", "outcome.epoch == first", RESENDS, UNLESS),
    Mutant("wait/expiry", "ReplayGuard", "try requireRemembered(under: token, at: clocks.wall())", "aWaitCarriesNoProofPastItsMemory", SKIP),
    Mutant("shard/marker", "RedisClient", ".node(link.endpoint), fresh: true).epoch", SHARD_LOSS, "OUT ? .epoch : IT"),
    Mutant("shard/slots", "RedisView", "old.slots == shard.slots", SHARD_LOSS),
    Mutant("start/wrong-store", "GatewayRuntime", "!error.isMisconfigured", "theBinaryStartsWithoutRedis"),
    Mutant("start/revocations", "TokenVerifier", "try await fromStore { try await revocations.catchUp(using: store) }", "aReplicaThatStartsWithoutItsStore", SKIP),
    Mutant("epoch/pacing", "RevocationCache", "seen != $0.epoch", "anEndedEpochAsksForNoWait", UNLESS),
    Mutant("loss/restore-count", "Witness", "commits == stored.commits ||", "aRestoreIsNoticed", "OUT || IT"),
    Mutant("loss/restore-copy", "Witness", "note.changedAt.milliseconds - written <= Self.noteDelay", "aRestoreIsNoticed"),
    Mutant("erasure/mode", "Database", "!File.makePrivate($0)", "onlyItsOwnerReadsTheStore", UNLESS),
    Mutant("erasure/files", "InstallService", "try await store.scrub()", "anErasedIDIsLeftNowhere", SKIP),
    Mutant("erasure/audit", "AuditLog", "try await store.replace(change.old, with: change.new, in: StoreKey.audit)", "anErasedIDIsLeftNowhere", SKIP),
    Mutant("erasure/log", "AuditLog", "case .user = target {", "anErasedIDIsLeftNowhere", UNBOUND),
    Mutant("erasure/path", "RefusalArchive", "isEdge(start + $0)", "anErasedIDIsLeftNowhere", UNLESS),
    Mutant("override/callers", "Relaxation", "apps != []", "allObservesEveryRoute"),
    Mutant("override/no-apps", "RequestContext", "snapshot.policy.apps.isEmpty", "aPolicyWithoutAppsIsAllForCallers", UNLESS),
    Mutant("call/host", "ProxyOrigin", "isOwn(host.slice)", "theProxySignsForNoOtherSite"),
    Mutant("call/port", "ProxyOrigin", "url.endpoint.port == port", "theProxySignsForNoOtherSite"),
    Mutant("call/mapped", "ProxyOrigin", '!host.contains(":")', "theProxySignsForNoOtherSite"),
    Mutant("ban/waiting", "TokenAuthenticator", "try tokens.checkStanding(of: claim.token)", "aBanStopsARequestThatAwaits", SKIP),
    Mutant("call/origin", "ProxyOrigin", 'headers.values("origin").allSatisfy(isOwn)', "theProxySignsForNoOtherSite"),
    Mutant("call/site", "ProxyOrigin", '$0.text == "none"', "theProxySignsForNoOtherSite"),
    Mutant("call/referer", "ProxyOrigin", 'headers.values("referer").allSatisfy(isOwn)', "theProxySignsForNoOtherSite"),
    Mutant("override/debug", "JudgeTiers", "claims.platform != .debug, route.requirements.excuses", "tiersExcusesTheTier|anOverrideGivesItNothing", "OUT || IT"),
    Mutant("override/only-tiers", "Relaxation", "relaxation == .all", "tiersExcusesTheTier", "(OUT ? relaxation != nil : IT)"),
    Mutant("override/longest", "StoredOverride", "span <= Self.longest", "aBadOrderChangesNothing"),
    Mutant("override/clock", "OverrideSwitch", "order.until = min(order.until, now + Override.longest)", "aWrongClockCannotMakeItLast", SKIP),
    Mutant("override/order", "OverrideSwitch", "order.givenAt > known?.order.givenAt ?? .distantPast", "aStoreThatLosesTheEnd"),
    Mutant("override/held-up", "StoredOverride", "other.givenAt >= clock()", "anOrderThatWasHeldUp"),
    Mutant("lasting/outage", "JudgeBans", "if case .failed(let outage) = answer { return applyMode(to: outage, input, on: route) }", "anOutageDoesNotBanTheEarlierUser", SKIP),
    Mutant("all-clear/no-body", "CaseRunner", "try policy.checkCanVerify(route.requirements.proof)", "aProxyThatKeepsTheBody", SKIP),
    Mutant("unattested/off", "UnattestedAdapter", "policy.app(named: name)?.takesUnattested == true", "itIsOfferedAndTakenOnly"),
    Mutant("unattested/renewal", "UnattestedAdapter", "policy.app(named: install.app)?.takesUnattested != true", "itIsOfferedAndTakenOnly", UNLESS),
    Mutant("unattested/token", "Judge", "unattestedApps.contains(claims.app)", "itIsOfferedAndTakenOnly"),
    Mutant("unattested/challenge", "Challenges", "try await consume(challenge) await limits.refundEnrolment(context)", "itIsOfferedAndTakenOnly", SKIP),
    Mutant("unattested/override", "Relaxation", "tier != Tiers.unproven", "noOtherTierAndNoOverrideAdmitsIt"),
    Mutant("unattested/key-in-use", "InstallRepository", "known.install.platform == install.platform", "itShedsNoRevocationOrBan"),
    Mutant("unattested/refund", "EndpointLimits", "await rates.refund(enrolments(at: limits.enrollments))", "aFloodHasItsOwnLimits", SKIP),
    Mutant("unattested/share", "Challenges", "try await limits.chargeUnattested(context)", "aFloodHasItsOwnLimits", SKIP),
    Mutant("unattested/renewals", "EndpointLimits", "platform == .unattested", "allOfThemShareAPace", UNLESS),
    Mutant("unattested/proofs", "ReplayGuard", "token.claims.holder == nil", "allOfThemShareAPace", UNLESS),
    Mutant("unattested/lifetime", "InstallRepository", "record.install.isProvisional", "onlyAUserOrAnExceptionKeepsIt", UNLESS),
    Mutant("unattested/attested-at", "Principal", "platform == .unattested ? Timestamp(seconds: 0) : attestedAt", "itIsOfferedAndTakenOnly", "OUT ? attestedAt : IT"),
    Mutant("any/chosen", "JudgeTiers", "route.requirements.stepUp == .anyInstall, !app.isSealed", "onlyAnyAdmitsThose", "OUT || IT"),
    Mutant("any/sealed", "JudgeTiers", "!app.isSealed", "onlyAnyAdmitsThose"),
    Mutant("any/had-verdict", "JudgeTiers", "!facts.canRenewEvidence(on: .android)", "onlyAnyAdmitsThose"),
    Mutant("any/withheld", "JudgeTiers", "!claims.isWithoutVerdict", "onlyAnyAdmitsThose"),
    Mutant("any/apple", "JudgeTiers", "return claims.platform == .unattested", "onlyAnyAdmitsThose", "IT || OUT"),
    Mutant("any/unproven", "JudgeTiers", "claims.tier == Tiers.unproven", "onlyAnyAdmitsThose", UNLESS),
    Mutant("any/debug", "JudgeTiers", "claims.tier != Tiers.debug", "onlyAnyAdmitsThose"),
    Mutant("any/step-up", "Judge", "let owed = forProof ?? forAge", "onlyAnyAdmitsThose", UNBOUND),
    Mutant("exception/changed", "RevocationCache", "review.changes == changes", "itBeginsAndEndsOnEveryReplica"),
    Mutant("exception/expired", "RevocationCache", "clocks.wall() < $0", "itBeginsAndEndsOnEveryReplica"),
    Mutant("exception/next-user", "UserExceptions", "before.latestUser?.digest != digest", "aUsersFollowsThem", UNLESS),
    Mutant("exception/erased", "InstallService", "try await exceptions.exception(of: digest) != nil", "aUsersFollowsThem", "!OUT, IT"),
    Mutant("exception/written-back", "WriteBack", "wasLost = try await restoreUserException(entry)", "aUsersAndItsEndAreWrittenBack", "if OUT { return false } else { IT }"),
    Mutant("pending/level", "AttestedRequests", "fresh.isUnread ? .signed : .attested", "aTrustedChainEnrolsAndRisesLater", "!OUT && IT"),
    Mutant("pending/only-verdict", "Model/Tiers", "Fact.fromPlay.contains($0.fact)", "aTrustedChainEnrolsAndRisesLater"),
    Mutant("pending/age", "InstallRepository", "fresh?.isUnread == false", "aTokenThatIsNotRead", "OUT && fresh != nil || IT"),
    Mutant("quota/new-key", "DecodeBudget", "let perKey = max(1,", "oneKeysInstallsLeaveQuota", "let perKey = max(OUT ? daily : 1,"),
    Mutant("quota/key", "DecodeBudget", "try await chargeEnrolled(under: key, in: store, alerts: alerts)", "oneKeysInstallsLeaveQuota", SKIP),
    Mutant("debug/own-tier", "Judge", "facts.credential.flatMap { credentials[$0] }", "aCredentialGivesItsOwnTier", "OUT && facts.credential != nil ? credentials.values.max { $0.tier < $1.tier } : IT"),
    Mutant("debug/changed", "Judge", "!credentialTerms.contains(terms)", "aTokenEndsWithItsCredentialsLine", UNLESS),
    Mutant("debug/outlasts", "TokenIssuer", "span = min(span, end - now)", "aTokenDoesNotOutlastItsCredential", SKIP),
    Mutant("debug/ended", "DebugAdapter", "lasts ? install.credential : nil", "anEndedCredentialGivesNoTier", "OUT || IT"),
    Mutant("tiers/require", "TierExtensions", "0...change.index", "aConditionBindsBetterTiers", "(OUT ? change.index : 0)...change.index"),
]  # fmt: skip


def mutated(root: Path) -> dict[Path, str]:
    """Each file that has mutants, with all of them in it."""
    sources: dict[Path, str] = {}
    for mutant in MUTANTS:
        path = mutant.path(root)
        sources[path] = mutant.apply(sources.get(path) or path.read_text())
    return sources


def build() -> None:
    """One build holds every mutant, and MUTANT in the environment chooses among them."""
    for folder in ("Sources", "Tests", "docs", "policies"):
        shutil.rmtree(COPY / folder, ignore_errors=True)
        shutil.copytree(ROOT / folder, COPY / folder)
    shutil.copy2(ROOT / "Package.swift", COPY)
    for path, source in mutated(COPY).items():
        path.write_text(source)
    switch = COPY / "Sources/Primitives/Mutants.swift"
    switch.write_text('package func isTakenOut(_ name: String) -> Bool { environmentVariable("MUTANT") == name }\n')
    for path in {mutant.path(COPY) for mutant in MUTANTS}:
        if not path.is_relative_to(switch.parent):
            path.write_text("import Primitives\n" + path.read_text())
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
        running = ""
        failed = None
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
    if not running:
        raise LookupError(f"no test matches {suites}")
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
