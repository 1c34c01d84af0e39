"""callers, diff and timeline give exact answers on recordings with known samples."""

import json

import pytest

from harness import profctl, profctl_json
from harness.recordings import START, samples, write_recording


def recording(name, counts, **options):
    rows = [samples(0, count, stack, **options) for stack, count in counts.items()]
    return write_recording(f"{name}.profd", rows)


def by_name(rows, key="samples"):
    return {row["name"]: row[key] for row in rows}


@pytest.fixture
def calls():
    counts = {
        "main;parse;grow;copy": 30,
        "main;print;grow": 10,
        "main;walk;walk;walk;grow;zero": 20,
        "main;parse_header": 40,
    }
    return recording("calls", counts)


def test_callers_splits_a_functions_time_both_ways(calls):
    result = profctl_json("callers", "grow", calls)
    assert (result["samples"], result["self_samples"]) == (60, 10)
    assert by_name(result["callers"]) == {"parse": 30, "walk": 20, "print": 10}
    assert by_name(result["callees"]) == {"copy": 30, "zero": 20}
    assert "50.00%     300 ms  parse\n" in profctl("callers", "grow", calls).stdout


def test_callers_counts_a_recursive_sample_once(calls):
    result = profctl_json("callers", "walk", calls)
    assert result["samples"] == 20
    assert by_name(result["callers"]) == {"main": 20, "walk": 20}


def test_callers_takes_part_of_a_name_unless_it_is_ambiguous(calls):
    assert profctl_json("callers", "parse", calls)["samples"] == 30
    assert profctl_json("callers", "HEADER", calls)["function"] == "parse_header"
    for typed, hint in (("pars", "parse_header"), ("gorw", "'grow'")):
        result = profctl("callers", typed, calls, check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert hint in result.stderr


def test_diff_shows_real_changes_in_seconds_and_folds_noise():
    before = recording("before", {"main;slow": 400, "main;steady": 400, "main;gone": 100})
    after = recording("after", {"main;slow": 900, "main;steady": 420, "main;rare": 3})

    result = profctl_json("diff", before, after)

    own = {name: self["change_s"] for name, self in by_name(result["functions"], "self").items()}
    assert own == {"slow": 5.0, "gone": -1.0, "main": 0}
    assert result["within_noise"] == 2
    text = profctl("diff", before, after).stdout
    assert "+5.000   +125.0%  slow" in text and "steady" not in text


def test_diff_sees_no_change_in_a_rebuild():
    old = ["f.isra.0", "g.part.3.constprop.1", "r::run::h0123456789abcdef", "A$$Lambda$7.run"]
    new = ["f", "g.cold", "r::run::hfedcba9876543210", "A$$Lambda$12.run"]
    before = recording("before", {f"main;{name}": 200 for name in old}, comm="app-1")
    after = recording("after", {f"main;{name}": 200 for name in new}, comm="app-2")
    assert profctl_json("diff", before, after)["functions"] == []


@pytest.mark.parametrize(
    "after, fails",
    [
        pytest.param({"main;a": 5000, "main;b": 5000}, False, id="same"),
        pytest.param({"main;a": 5700, "main;b": 5000}, False, id="within the limit"),
        pytest.param({"main;a": 1000, "main;b": 5000}, False, id="faster"),
        pytest.param({"main;renamed": 5000, "main;b": 5000}, False, id="renamed"),
        pytest.param({"main;a": 5000, "main;b": 5000, "main;c": 1500}, True, id="new work"),
        pytest.param({"main;a": 7000, "main;b": 3000}, True, id="same total, a slower"),
    ],
)
def test_fail_over_fails_on_growth_alone(after, fails):
    before = recording("before", {"main;a": 5000, "main;b": 5000})
    result = profctl("diff", before, recording("after", after), "--fail-over", "10%", check=False)
    assert (result.returncode, "grew by" in result.stderr) == (int(fails), fails)


def test_fail_over_ignores_growth_that_chance_explains():
    profctl("diff", recording("a", {"main": 10}), recording("b", {"main": 16}), "--fail-over=10")


def test_diff_compares_ranges_of_different_lengths_by_rate():
    rows = [samples(second, 50, "main;steady") for second in range(30)]
    rows += [samples(second, 40, "main;spike") for second in range(20, 30)]
    sides = ["--before", f"@{START}..@{START + 20}", "--after", f"@{START + 20}..@{START + 30}"]

    result = profctl_json("diff", write_recording("x.profd", rows), *sides)

    assert result["scale"] == pytest.approx(0.5, rel=0.01)
    assert [row["name"] for row in result["functions"]] == ["spike", "main"]


def test_diff_compares_label_values_and_draws_them(workdir):
    rows = [
        samples(0, 900, "main;work", label="version=1"),
        samples(0, 300, "main;work", label="version=2"),
        samples(0, 100, "main;</script>", label="version=2"),
    ]
    arguments = [write_recording("x.profd", rows), "--before", "version=1", "--after", "version=2"]

    assert profctl_json("diff", *arguments)["total"]["change_s"] == -5
    assert profctl_json("diff", *arguments, "--scale", "total")["total"]["change_s"] == 0
    profctl("diff", *arguments, "-o", "diff.html")
    assert "version=1" in (workdir / "diff.html").read_text()

    empty = profctl("diff", *arguments[:-1], "version=3", "-o", "diff.html", check=False)
    assert empty.returncode == 1 and "after" in empty.stderr
    assert "version=2" in (workdir / "diff.html").read_text()


def test_a_timeline_tells_a_gap_from_idle():
    rows = [samples(s, count, "main", unit="web.service") for s, count in {0: 80, 5: 20}.items()]
    rows += [samples(second, 10, "main", comm="cron", pid=7) for second in (0, 1, 4, 5)]
    arguments = ["timeline", write_recording("x.profd", rows), "--step", "1s"]

    web, cron = json.loads(profctl(*arguments, "--json").stdout)["series"]
    assert (web["name"], cron["name"]) == ("web.service", "cron")
    assert web["ns"] == [800_000_000, 0, None, None, 0, 200_000_000]
    assert "|█·  ·▃|" in profctl(*arguments, env={"LC_ALL": "C.UTF-8"}).stdout
    assert "|8.  .3|" in profctl(*arguments, env={"LC_ALL": "C"}).stdout
