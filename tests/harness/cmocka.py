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
    def collect(self):
        names = re.findall(r"\bcmocka_unit_test\w*\(\s*(\w+)", self.path.read_text())
        for name in dict.fromkeys(names) or ["main"]:
            yield CmockaCase.from_parent(self, name=name)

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
        explained = result.returncode == 0 or any(o == "FAILED" for o, _ in outcomes)
        if own != {"OK"} or not explained:
            output = f"exit status {result.returncode}\n{result.stderr[-6000:]}"
            pytest.fail(output, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name
