"""A binary on a stalled mount. It has not yet been seen to finish under emulation.

Run it with `tests/run --guest tests/soak/test_stalled_fuse.py`.
"""

import pytest

from harness import PYTHON, WORKLOADS, report, run, wait_for, wait_for_cpu
from harness.naming import assert_named, named, wait_until_running

BRIEF_S = 0.2


@pytest.mark.guest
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
        run(other, 1)
        wait_for(lambda: "took too long" in daemon.log, "the warning")
        wait_for_cpu(stalled.pid, 0.5)

        profile = report()
        assert_named(profile, "alpha")
        assert any(name.startswith("app+0x") for name in profile.of("beta").names), profile
        daemon.stop()
    finally:
        flag.unlink(missing_ok=True)
        run("umount", "--lazy", mount)
        server.kill()
