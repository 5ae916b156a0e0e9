from harness.mutants import MUTANTS
from harness.processes import ROOT


def test_each_mutant_still_finds_its_check():
    for mutant in MUTANTS:
        assert mutant.name in mutant.apply(mutant.path(ROOT).read_text())
