"""At report time, debug files add lines and inlined calls, and name what was recorded unnamed."""

import contextlib
import functools
import http.server
import re
import shutil
import threading
from pathlib import Path

import pytest

from harness import PROFCTL, profctl, report, run, workload
from harness.collapsed import Profile
from harness.machine import WORKLOADS

SOURCE = (WORKLOADS / "stacks/inlined.cc").read_text().splitlines()
SERVE = "shop::serve<shop::till>"
NO_SERVER = {"DEBUGINFOD_URLS": None}


def frame_at(function, marker):
    line = next(number for number, text in enumerate(SOURCE, 1) if text.endswith(marker))
    return f"{function} (inlined.cc:{line})"


CHAIN = [
    frame_at("main", "Line in main"),
    frame_at(SERVE, "Line in serve"),
    frame_at("shop::till::total", "Line in total") + "_[i]",
    frame_at("shop::till::add", "Line in add") + "_[i]",
]


def share_of_chain(profile):
    def without_directories(stack):
        return stack._replace(frames=[re.sub(r"\(.*/", "(", frame) for frame in stack.frames])

    return Profile(map(without_directories, profile)).share(*CHAIN)


def record_program(program):
    profctl("record", "-o", "old.profd", "--", program)


@pytest.fixture
def stripped(workdir):
    """old.profd, of a stripped program that is gone. Gives its debug file, which lies apart."""
    program = workload("stacks/inlined.cc", "-g")
    (workdir / "apart").mkdir()
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "apart/any name")
    run("strip", program, "-o", "inlined")
    record_program("./inlined")
    Path("inlined").unlink()
    assert SERVE not in report("old.profd", env=NO_SERVER).names
    return workdir / "apart/any name"


def by_build_id(debug_file, root):
    build_id = re.search(r"Build ID: (..)(\w+)", run("readelf", "-n", debug_file).stdout)
    path = Path(root, ".build-id", build_id[1], f"{build_id[2]}.debug")
    path.parent.mkdir(parents=True)
    return shutil.copy(debug_file, path)


@pytest.mark.parametrize("cc, flag", [("g++", "-gdwarf-5"), ("clang++", "-gdwarf-4")])
def test_lines_show_each_inlined_call(cc, flag):
    record_program(workload("stacks/inlined.cc", flag, cc=cc))
    assert share_of_chain(report("old.profd", "--lines")) > 0.8
    assert not [name for name in report("old.profd").names if "till::add" in name]


def test_a_replaced_file_gives_no_lines_even_with_the_same_build_id():
    same_id = "-Wl,--build-id=0x0123456789abcdef"
    shutil.copy(workload("stacks/inlined.cc", "-g", same_id), "inlined")
    record_program("./inlined")
    assert share_of_chain(report("old.profd", "--lines")) > 0.8

    shutil.copy(workload("stacks/inlined.cc", "-g", same_id, "-O0"), "inlined")
    assert not [name for name in report("old.profd", "--lines").names if "inlined.cc" in name]


def test_a_debug_directory_names_old_samples(stripped):
    by_build_id(stripped, "tree")
    for directory in "apart", "tree":
        assert report("old.profd", "--debug-dir", directory).share("main", SERVE) > 0.8
        assert share_of_chain(report("old.profd", "--debug-dir", directory, "--lines")) > 0.8


def test_a_debuglink_file_that_another_user_planted_is_ignored(other_user):
    program = workload("stacks/inlined.cc", "-g")
    run("objcopy", "--only-keep-debug", program, "inlined.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=inlined.debug", program, "inlined")
    record_program("./inlined")
    assert share_of_chain(report("old.profd", "--lines")) > 0.8
    shutil.chown("inlined.debug", other_user.uid)
    assert share_of_chain(report("old.profd", "--lines")) == 0


def test_another_programs_debug_file_is_ignored(stripped):
    shutil.copy(workload("stacks/inlined.cc", "-g", "-O1"), by_build_id(stripped, "tree"))
    assert SERVE not in report("old.profd", "--debug-dir", "tree").names


def test_a_debug_package_installed_later_names_old_samples(stripped):
    by_build_id(stripped, "lib/debug")
    overlay = 'mount -t overlay -o lowerdir=lib:/usr/lib none /usr/lib && exec "$@"'
    command = [PROFCTL, "report", "old.profd", "--format", "collapsed"]
    result = run("unshare", "-m", "sh", "-c", overlay, "-", *command)
    assert Profile.parse(result.stdout).share("main", SERVE) > 0.8


def share_with_dwz(directory, link, *flags):
    """Gives a debug file, and the file into which dwz moved what it has in common with a twin."""
    Path(directory).mkdir()
    files = [f"{directory}/{name}" for name in ("own", "twin", "shared")]
    for copy in files[:2]:
        run("objcopy", "--only-keep-debug", workload("stacks/inlined.cc", "-g", *flags), copy)
    run("dwz", "--multifile", files[2], "--multifile-name", link, *files[:2])
    return Path(files[0]), Path(files[2])


def test_the_file_that_dwz_shares_is_found_and_must_match(stripped, workdir):
    installed = workdir / "system/.dwz/package.debug"
    own, shared = share_with_dwz("packed", installed)
    by_build_id(own, "tree")

    def with_lines():
        return report("old.profd", "--debug-dir", "tree", "--lines", env=NO_SERVER)

    assert share_of_chain(with_lines()) == 0, "the names were meant to be in the shared file"
    for place in installed, workdir / "tree/.dwz/package.debug":
        place.parent.mkdir(parents=True)
        shutil.copy(shared, place)
        assert share_of_chain(with_lines()) > 0.8
        place.unlink()

    shutil.copy(share_with_dwz("other", installed, "-Dtill=safe")[1], installed)
    profile = with_lines()
    assert profile.share("main", SERVE) > 0.8
    assert not [name for name in profile.names if "safe" in name]


@contextlib.contextmanager
def serving(directory):
    """Gives the URL of a server of these files, and the paths that it is asked for."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def test_debuginfod_is_asked_only_when_it_is_named(stripped, workdir):
    served = by_build_id(stripped, "tree")
    target = workdir / "site/buildid" / f"{served.parent.name}{served.stem}" / "debuginfo"
    target.parent.mkdir(parents=True)
    shutil.copy(served, target)
    with serving(workdir / "site") as (url, requests):
        env = {"DEBUGINFOD_CACHE_PATH": workdir / "cache", "no_proxy": "*"}
        assert SERVE not in report("old.profd", env={**env, **NO_SERVER}).names
        assert requests == []

        env["DEBUGINFOD_URLS"] = url
        assert report("old.profd", env=env).share("main", SERVE) > 0.8
        assert share_of_chain(report("old.profd", "--lines", env=env)) > 0.8
        assert requests
