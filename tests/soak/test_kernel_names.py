"""Code that the kernel loads has its own names, whatever was at its address before."""

import pytest

from harness import report, run, wait_for, wait_for_cpu, workload

pytestmark = pytest.mark.guest_kernel


def wait_for_name(process, part):
    def named():
        profile = report("-p", process.pid)
        return profile.where(lambda stack: part in stack.frames[-1]).total > 10 and profile

    profile = wait_for(named, part, timeout=60, interval=2)
    process.kill()
    process.wait()
    return profile


def test_bpf_programs_are_named_whether_loaded_before_profd_or_after(spawn, start_daemon):
    early = spawn(workload("kernel_work"), "bpf", "early", 0)
    wait_for_cpu(early.pid, 0.2)
    start_daemon(frequency=49)
    wait_for_name(early, "_early_[k]")

    profile = wait_for_name(spawn(workload("kernel_work"), "bpf", "late", 0), "_late_[k]")
    assert not [name for name in profile.names if name.endswith("_early_[k]")]


def address_of(module):
    return run("cat", f"/sys/module/{module}/sections/.text").stdout


def test_a_module_that_takes_the_place_of_another_has_its_own_names(spawn, start_daemon):
    run("modprobe", "--all", "algif_hash", "rmd160")
    place = address_of("rmd160")
    start_daemon(frequency=49)
    wait_for_name(spawn(workload("kernel_work"), "hash", "rmd160", 0), "rmd160")

    run("rmmod", "rmd160")
    run("modprobe", "md4")
    print(place, address_of("md4"))
    profile = wait_for_name(spawn(workload("kernel_work"), "hash", "md4", 0), "md4")
    assert not [name for name in profile.names if "rmd160" in name], profile
