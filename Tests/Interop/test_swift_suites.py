"""Runs each suite of the Swift tests in a process of its own, since the tests of one process share their event loops."""

import re

import pytest

from harness.processes import ROOT, own_share, run

RUNNER = [ROOT / ".build/debug/attestgatePackageTests.xctest", "--testing-library", "swift-testing"]
PORTS = own_share(range(12000, 22000))
# The suites and single tests that `scripts/test slow` runs. All others are quick.
SLOW = {
    # Their timeouts are real, so a busy machine could change the outcome.
    "GatewayTests.AgreementTests/anIdenticalCandidateAgreesOnABodyThatIsTooSlow",
    "GatewayTests.BinaryTests/drainingFinishesWorkAndExitsWithZero",
    "GatewayTests.GoogleTests/aSilentGoogleOpensTheBreakerAndDelaysNoIPhone",
    "GatewayTests.LimitTests/aReaderThatTakesNothingIsCut",
    "GatewayTests.LimitTests/largeAndSlowHeadsAndBodiesAreRefused",
    "GatewayTests.ProxyTests/prefixesHostsAndTimeoutsAreTheRoutes",
    "LibraryTests.HTTP2ServerTests/aSlowHeadAndAStreamTooManyAreReported",
    "LibraryTests.HTTP2ServerTests/aSlowUploadOverHTTP1KeepsItsAnswerToo",
    "LibraryTests.RedisFaultTests",
    "LibraryTests.RefusalOnArrivalTests/aRefusedConnectionStillEndsWhenIdle",
    "LibraryTests.ServerLimitTests",
    "LibraryTests.StoreTroubleTests",
    # They take half a minute each.
    "ClientTests.RandomFaultTests/tenThousandLaunchesKeepEveryPromise",
    "GatewayTests.FleetSimulationTests",
    "GatewayTests.FraudMetricTests/twoReplicasRefreshAThousandReceiptsOnceEach",
}


def suites():
    """The quick tests of each suite, and apart from them its slow ones."""
    found, unmatched = {}, set(SLOW)
    for test in sorted(run(*RUNNER, "--list-tests").splitlines()):
        suite = test.split("/")[0]
        listed = SLOW & {suite, test.split("(")[0]}
        unmatched -= listed
        found.setdefault((suite, bool(listed)), []).append(test)
    assert not unmatched, "SLOW names tests that do not exist"
    return [
        pytest.param(tests, id=f"{suite}-slow", marks=pytest.mark.slow) if is_slow else pytest.param(tests, id=suite)
        for (suite, is_slow), tests in found.items()
    ]


@pytest.mark.parametrize("tests", suites())
def test_suite(workspace, tests):
    filters = [word for test in tests for word in ("--filter", "^" + re.escape(test))]
    # A scratch folder that a loop still holds at the end is never removed by its test.
    settings = {"ATTESTGATE_TEST_PORTS": f"{PORTS[0]}-{PORTS[-1]}", "TMPDIR": f"{workspace.path}/"}
    runner = workspace.start(*RUNNER, "--no-parallel", *filters, env=settings)
    try:
        status = runner.child.wait(600)
    finally:
        print(runner.output)
    if status:
        pytest.fail(f"the suite ended with {status}", pytrace=False)
    # A filter that matches nothing is no failure to the runner.
    assert f"Test run with {len(tests)} test" in runner.output
    if skipped := re.search(r"Suite \w+ skipped.*", runner.output):
        pytest.skip(skipped[0])
