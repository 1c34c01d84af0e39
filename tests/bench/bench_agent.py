"""What the agent adds to starting a process, to each signal, and to setting a span."""

from harness import Sandbox, agent_env, run
from harness.bench import Table, interleave
from harness.harm import linked_env, linked_program


def measure(*args, unit_ns=1, **variables):
    output = run(linked_program("costs"), *args, env=linked_env(**variables)).stdout
    return {name: float(ns) / unit_ns for name, ns in map(str.split, output.splitlines())}


def starts(env):
    words = [f"{key}={value}" for key, value in env.items()]
    agent = {"PROFD_AGENT": env.get("PROFD_AGENT")}
    return lambda: measure("starts", *words, unit_ns=1000, **agent)


def main():
    with Sandbox() as box:
        calls = interleave({"agent": lambda: measure("calls")})
        print(Table.of("CPU ns for each call (targets: handler 2,000, profd_span_set 20)", calls))

        box.start_daemon(frequency=None)
        contenders = {
            "no agent": starts({}),
            "gperftools, idle": starts({"LD_PRELOAD": "libprofiler.so.0"}),
            "agent, off": starts(agent_env("0")),
            "agent": starts(agent_env()),
        }
        title = "CPU µs to start and end one, beside profd (target: 1,000 more for a process)"
        print(Table.of(title, interleave(contenders)))


if __name__ == "__main__":
    main()
