"""profd as an operator has it: installed from its packages in a guest, and run by systemd."""

import json
import shlex

from harness import Profile, wait_for

SPIN = "/src/extra/spin"
PACKAGES = "/src/extra/*.deb"

# Emulation makes every sample dear, so the CPU budget would lower the rate.
TEST_CONFIG = {"frequency": 49, "max_cpu_percent": 0}


class Service:
    def __init__(self, machine):
        self.machine = machine

    def sh(self, script, **options):
        return self.machine.run(script, **options).stdout.strip()

    def succeeds(self, script):
        return self.machine.run(script, check=False).returncode == 0

    def wait_for(self, condition, what):
        return wait_for(condition, what, timeout=180, interval=0.5)

    def show(self, name, unit="profd"):
        return self.sh(f"systemctl show --value -p {name} {unit}")

    def json(self, arguments):
        return json.loads(self.sh(f"profctl {arguments} --json"))

    def report(self, arguments, since="1d"):
        command = f"profctl report --format collapsed --since {since} {arguments}"
        return Profile.parse(self.sh(command, check=False))

    def write_config(self, **keys):
        text = shlex.quote(json.dumps({**TEST_CONFIG, **keys}))
        self.sh(f"echo {text} > /etc/profd/profd.json.d/test.json")

    def reload(self, **keys):
        self.write_config(**keys)
        self.sh("systemctl reload profd")
        # The daemon's one loop takes the signal before it answers this.
        self.json("status")

    def spin(self, unit, options=""):
        """Uses CPU time in a unit of its own, and returns when that has ended."""
        self.sh(f"systemd-run -q --wait --unit={unit} {options} {SPIN} 1")

    def start_spinning(self, unit, options=""):
        self.sh(f"systemd-run -q --unit={unit} -p Type=exec -p Nice=19 {options} {SPIN}")
        return int(self.show("MainPID", unit))

    def wait_for_stacks(self, selectors, at_least=10, **options):
        """Waits until the history has whole, named stacks of the spinner."""

        def enough():
            profile = self.report(selectors, **options)
            return profile.count("main", "spin_outer", "spin_inner") >= at_least and profile

        return self.wait_for(enough, f"stacks for {selectors}")

    def wait_until_up(self):
        self.wait_for(lambda: self.show("ActiveState") == "active", "profd.service")
