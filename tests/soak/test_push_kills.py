"""Many more kills than the system tests have time for, with the fleet's totals still exact."""

from collections import Counter

import pytest

from harness import wait_for
from harness.clickhouse import CLUSTER
from harness.pushing import Host, fleet_stacks, kill_pushers_at_random, kill_replicas_at_random


def assert_exact(hosts, servers):
    expected = sum((host.stacks() for host in hosts), Counter())
    for server in servers:
        assert fleet_stacks(server) == expected
    twice = fleet_stacks(servers[0], "sample_rows").total() - expected.total()
    print(f"{expected.total():,} samples are exact; {twice:,} more arrived and are void")
    assert twice > 0, "control: no kill came between an insert and its cursor"


@pytest.mark.timeout(1800)
def test_a_pusher_is_killed_300_times(clickhouse, spawn):
    hosts = [Host("a"), Host("b")]
    kill_pushers_at_random(hosts, spawn, clickhouse, 300)
    for host in hosts:
        host.push(clickhouse.url)
    assert_exact(hosts, [clickhouse])


@pytest.mark.timeout(3600)
def test_pushers_and_replicas_are_killed_in_turn(cluster, spawn):
    hosts = [Host(f"web{i}") for i in range(4)]
    first = cluster.members[0]
    hosts[0].push(first.url, "--cluster", CLUSTER, timeout=200)
    for _ in range(4):
        kill_pushers_at_random(hosts, spawn, first, 25)
        kill_replicas_at_random(hosts, spawn, cluster, 3)
    for host in hosts:
        wait_for(lambda: host.push(first.url, check=False).returncode == 0, "the last push", 90)
    cluster.sync()
    assert_exact(hosts, cluster.members)
