"""Presents each case of a cmocka program to pytest as a test."""

import functools
import os
import re

import pytest

from .machine import BUILD, ROOT
from .processes import run
from .sandbox import Sandbox

UNIT_BUILD = ROOT / os.environ.get("PROFD_UNIT_BUILD", BUILD)


class CmockaProgram(pytest.File):
    @functools.cached_property
    def case_names(self):
        """The functions that have a test's signature and that the list of tests mentions."""
        code, _, test_list = self.path.read_text().partition("struct CMUnitTest")
        names = re.findall(r"\bvoid\s+(\w+)\(\s*void \*\*", code)
        return [name for name in names if re.search(rf"\b{name}\b", test_list)]

    def collect(self):
        assert self.case_names, f"found no cmocka test in {self.path}"
        return [CmockaCase.from_parent(self, name=name) for name in self.case_names]

    @functools.cached_property
    def result(self):
        program = UNIT_BUILD / self.path.relative_to(ROOT).with_suffix("")
        if not program.exists():
            pytest.fail(f"{program} is missing: run `make unit-tests`", pytrace=False)
        with Sandbox():
            return run(program, check=False, cwd=ROOT, timeout=120)


class CmockaCase(pytest.Item):
    def runtest(self):
        result = self.parent.result
        outcomes = re.findall(r"^\[ +(OK|FAILED|SKIPPED) +\] (\w+)$", result.stdout, re.M)
        own = {outcome for outcome, name in outcomes if name == self.name}
        if own == {"SKIPPED"}:
            pytest.skip("the cmocka case called skip()")
        # A crash or a sanitizer's report belongs to no single case, so it fails them all.
        failed = {name for outcome, name in outcomes if outcome == "FAILED"}
        explained = result.returncode == 0 or failed.intersection(self.parent.case_names)
        if own != {"OK"} or not explained:
            output = f"exit status {result.returncode}\n{result.stderr[-6000:]}"
            pytest.fail(output, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name
