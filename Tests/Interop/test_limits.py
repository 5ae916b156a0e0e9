import re

from harness.oversize import Oversize


def test_input_just_past_each_limit_is_refused_in_256_mib(stack):
    oversize = Oversize(stack)
    told = {case.limit: (case.expected, case.attempt()) for case in oversize.cases()}
    assert {limit: seen for limit, (expected, seen) in told.items() if not re.search(expected, seen)} == {}
    assert oversize.phone.sign("GET", "/a").send(oversize.port).outcome == "200"
