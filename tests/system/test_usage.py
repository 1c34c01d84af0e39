"""profctl explains itself, and says what was wrong with a command line."""

import re
import shlex

import pytest

from harness import PROFCTL, ROOT, profctl, run


def commands():
    listing = profctl("--help").stdout.split("Commands:")[1].split("Examples:")[0]
    return re.findall(r"^  (\w+)", listing, re.M)


def long_options(command):
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", profctl(command, "--help").stdout, re.M))


def test_every_command_has_help_with_examples():
    assert {"record", "report", "status", "agents", "diff", "top", "spans"} <= set(commands())
    for command in commands():
        result = profctl(command, "--help")
        assert f"profctl {command}" in result.stdout.split("Examples:")[1]
        assert result.stderr == ""
        assert profctl("help", command).stdout == result.stdout


@pytest.mark.parametrize(
    "line, expected",
    [
        ("", ["Usage"]),
        ("recrod", ["recrod", "'record'"]),
        ("status --jsno", ["--jsno", "--json"]),
        ("status now", ["'now'"]),
        ("status --json=yes", ["takes no value"]),
        ("record --frequncy 99 -- true", ["--frequncy", "--frequency"]),
        ("record -pid 1", ["-pid", "--pid"]),
        ("record -F", ["needs a value"]),
        ("record -F 10000 -- true", ["10000", "9999"]),
        ("record -i 10 -- true", ["'10'", "10ms"]),
        ("record -F 99 -i 10ms -- true", ["either"]),
        ("record -d soon --all", ["'soon'", "30s"]),
        ("record -e wal -- true", ["wal", "wall"]),
        ("record --format colapsed -- true", ["colapsed", "collapsed"]),
        ("record --format html -- true", ["mean 'flamegraph'"]),
        ("record -d 30 4211", ["-p 4211"]),
        ("record -- LANG=C sort", ["env LANG=C"]),
        ("record -g -- true", ["always", "-g"]),
        ("record --call-graph dwarf -- true", ["always"]),
        ("record -o out.htlm -- true", ["htlm", ".html"]),
        ("record", ["what to record"]),
        ("record --all --since 5m", ["profctl report"]),
        ("record -p 1 -- sleep 1", ["either", "-d"]),
        ("record -p one", ["one"]),
        ("record --all --comm sh", ["either"]),
        ("record --agent --all", ["needs a command"]),
        ("record --agent=sginal=40 -- true", ["sginal", "signal"]),
        ("record --agent signal=40 -- true", ["--agent=signal=40"]),
        ("callers", ["function"]),
        ("diff one.profd", ["two recordings"]),
        ("diff --before 10m --after 5m..now", ["'10m'", "14:00..14:15"]),
        ("diff a b --fail-over lots", ["'lots'", "10%"]),
        ("timeline --by comn", ["comn", "'comm'"]),
        ("spans --min-duration 5", ["unit"]),
    ],
)
def test_wrong_usage_is_named(workdir, line, expected):
    result = profctl(*shlex.split(line), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert [text for text in expected if text not in result.stderr] == [], result.stderr
    assert list(workdir.iterdir()) == []


@pytest.mark.parametrize("command", ["status", "agents"])
def test_without_a_daemon_it_says_how_to_start_one(command):
    result = profctl(command, "--json", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "systemctl start profd" in result.stderr


def test_a_failed_write_to_stdout_is_a_failure():
    with open("/dev/full", "w") as full:
        result = profctl("--help", stdout=full, check=False)
    assert result.returncode == 1
    assert "No space left" in result.stderr


def complete(*words):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _profctl "$1" "${@: -1}" "${@: -2:1}"; printf '%s\\n' "${COMPREPLY[@]}" """
    source = ROOT / "completion/profctl.bash"
    return set(run("bash", "-c", script, "-", source, PROFCTL, *words).stdout.split())


def test_completion_offers_commands_options_and_values():
    assert complete("re") == {"record", "report"}
    assert complete("record", "--") == long_options("record") >= {"--agent", "--pid"}
    assert complete("report", "--format", "c") == {"collapsed", "chrome"}
