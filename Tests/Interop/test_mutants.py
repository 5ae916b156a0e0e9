from harness.mutants import MUTANTS, mutated
from harness.processes import ROOT


def test_each_mutant_still_finds_its_check():
    sources = mutated(ROOT)
    assert [mutant.name for mutant in MUTANTS if mutant.name not in sources[mutant.path(ROOT)]] == []
