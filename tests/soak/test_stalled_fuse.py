"""A binary on a stalled mount."""

import pytest

from harness import PYTHON, WORKLOADS, report, run, wait_for, wait_for_cpu
from harness.naming import named, wait_until_running

BRIEF_S = 0.2


def wait_for_names(hot):
    wait_for(lambda: report().of(hot).count("main", "burn", hot) > 10, hot, 60, interval=2)


@pytest.mark.guest_kernel
def test_a_stalled_fuse_mount_holds_up_nothing_else(spawn, start_daemon, workdir):
    mount, flag = workdir / "mount", workdir / "stall"
    other = named("alpha")
    mount.mkdir()
    server = spawn(PYTHON, WORKLOADS / "stalling_fs.py", named("beta"), mount, flag)
    wait_for(mount.is_mount, "the mount")
    try:
        stalled = wait_until_running(spawn(mount / "app"), "beta")
        wait_for_cpu(stalled.pid, BRIEF_S)
        flag.touch()
        daemon = start_daemon(frequency=29)
        running = spawn(other)
        wait_for(lambda: f"{mount}/app have no names" in daemon.log, "the warning")
        wait_for_names("alpha")
        running.kill()

        profile = wait_for(lambda: report().of("beta"), "samples", interval=2)
        assert any(name.startswith("app+0x") for name in profile.names), profile
        assert f"{mount} does not answer" in profile.result.stderr

        flag.unlink()
        wait_for_names("beta")
        flag.touch()
        daemon.stop()
    finally:
        flag.unlink(missing_ok=True)
        run("umount", "--lazy", mount)
        server.kill()
