"""Whatever a client does on the control socket, the daemon goes on serving the others."""

import contextlib
import json
import os
import signal
import socket

import pytest

from harness import SLOWDOWN, proc_status, profctl, record, report, wait_for, wait_for_cpu, workload

RECORD_ALL = {"request": "record", "event": "cpu", "period_ns": 200_000, "target": "all"}


@pytest.fixture
def connect(daemon):
    with contextlib.ExitStack() as clients:

        def connect(request=b""):
            client = clients.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(daemon.runtime_dir / "control.sock"))
            client.settimeout(30 * SLOWDOWN)
            with contextlib.suppress(ConnectionError):
                is_raw = isinstance(request, bytes)
                client.sendall(request if is_raw else json.dumps(request).encode() + b"\n")
            return client

        yield connect


def reply_to(client):
    return json.loads(client.makefile("rb", buffering=0).readline())


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def test_bad_requests_are_refused_with_a_reason(daemon, connect):
    cases = [
        (b"GET / HTTP/1.1\r\n\r\n", "JSON"),
        (b"\xff\x00\xfe\n", "JSON"),
        (b"[" * 8000 + b"\n", "JSON"),
        (b"x" * 100_000, "longer than"),
        ({"request": "stauts"}, '"status"'),
        ({**RECORD_ALL, "period_ns": 1}, "period_ns"),
        ({**RECORD_ALL, "output": "x.profd"}, '"output"'),
    ]
    for request, reason in cases:
        assert reason in reply_to(connect(request))["error"]
    assert "samples" in reply_to(connect({"request": "status"}))


def test_a_request_may_arrive_in_pieces(daemon, connect):
    client = connect(b'{"request":')
    daemon.status()
    client.sendall(b'"status"}\n')
    assert "samples" in reply_to(client)


def test_clients_that_vanish_leave_nothing_behind(daemon, connect):
    record("true")
    before = descriptors(daemon)
    for request in [b"", b'{"requ', {"request": "status"}, {"request": "flush"}, RECORD_ALL] * 10:
        connect(request).close()

    wait_for(lambda: profctl("status", check=False).returncode == 0)
    wait_for(lambda: descriptors(daemon) <= before + 4, "the descriptors to be closed")
    wait_for(lambda: daemon.status()["captures"] <= 1, "the captures to end")


def test_a_user_who_hoards_connections_does_not_lock_others_out(daemon, connect, other_user):
    os.seteuid(other_user.uid)
    try:
        hoard = [connect() for _ in range(300)]
    finally:
        os.seteuid(0)

    assert "error" in reply_to(hoard[-1])
    assert record(workload("spin"), "0.1").total > 50


def test_a_user_who_floods_it_with_requests_is_refused_for_a_while(daemon, connect, other_user):
    def is_throttled(uid, requests=120):
        # They queue up, and so arrive together however slow the machine is.
        daemon.process.send_signal(signal.SIGSTOP)
        os.seteuid(uid)
        try:
            clients = [connect({"request": "flush"}) for _ in range(requests)]
        finally:
            os.seteuid(0)
            daemon.process.send_signal(signal.SIGCONT)
        refusals = [reply_to(client).get("error", "") for client in clients]
        for client in clients:
            client.close()
        return any("in one second" in refusal for refusal in refusals)

    wait_for(lambda: is_throttled(other_user.uid), "a refusal")
    assert not is_throttled(0)
    wait_for(lambda: not is_throttled(other_user.uid, 1), "the next second")


def test_a_client_that_stops_reading_stalls_nobody(daemon, connect, spawn):
    stuck = connect(RECORD_ALL)
    assert "error" not in reply_to(stuck)
    target = spawn(workload("spin"))
    wait_for_cpu(target.pid, 1)

    assert report("-p", target.pid).total > 600
    assert record(workload("spin"), "0.1").total > 50
    assert int(proc_status(daemon.pid)["VmRSS"].split()[0]) < 100_000
    daemon.stop()


@pytest.mark.timeout(60)
def test_a_client_gives_up_on_a_daemon_that_does_not_answer(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    result = profctl("status", check=False)
    assert result.returncode == 1
    assert "did not answer" in result.stderr
