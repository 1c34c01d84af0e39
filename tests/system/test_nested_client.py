"""A client in a PID namespace below the daemon's names tasks by its own numbers."""

import pytest

from harness import PROFCTL, Profile, proc_status, public_copy, run, wait_for
from harness.naming import named, wait_until_running


class Container:
    """Runs named(name) so many namespaces down. profctl runs in the first of them."""

    def __init__(self, spawn, name, *args, levels=1):
        nest = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
        self.outer = spawn(*nest * levels, named(name), *args)
        self.pid = self.outer.pid
        for _ in range(levels):
            self.pid = wait_for(lambda: only_child(self.pid), "the namespace")
        wait_until_running(self, name)

    def profctl(self, *args, user=None):
        become = (f"--setuid={user.uid}", f"--setgid={user.gid}") if user else ()
        namespaces = f"/proc/{self.outer.pid}/ns"
        enter = ("nsenter", f"--pid={namespaces}/pid_for_children", f"--mount={namespaces}/mnt")
        return run(*enter, *become, public_copy(PROFCTL), *args, check=False)

    def record(self, *selectors):
        def attempt():
            result = self.profctl("record", "-d", "300ms", "--format", "collapsed", *selectors)
            assert result.returncode == 0, result.stderr
            return Profile.parse(result.stdout)

        return wait_for(attempt, "samples")


def only_child(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        return int(children.read() or 0)


@pytest.mark.parametrize("selectors", ["-p 1", "-p 1 --no-children", "--tid 1"])
def test_each_container_means_its_own_first_process(daemon, spawn, selectors):
    containers = {name: Container(spawn, name) for name in ("alpha", "beta")}
    for name, container in containers.items():
        assert container.record(*selectors.split()).comms == {name}


def test_a_process_in_a_namespace_further_down_is_found(daemon, spawn):
    container = Container(spawn, "alpha", levels=2)
    assert container.record("-p", 2, "--no-children").comms == {"alpha"}


def test_refusals_use_the_clients_numbers(daemon, spawn, other_user):
    container = Container(spawn, "alpha", "orphaned")
    wait_for(lambda: proc_status(container.pid)["State"].startswith("Z"), "main to end")

    def refusal(pid, **options):
        result = container.profctl("record", "-d", "1s", "--format", "text", "-p", pid, **options)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    assert f"There is no process {daemon.pid + 1000}" in refusal(daemon.pid + 1000)
    assert "2 is a thread" in refusal(2)
    assert "1 is not a process of yours" in refusal(1, user=other_user)
