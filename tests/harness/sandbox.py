"""The directories and processes of one test or benchmark."""

import contextlib
import os
import shutil
from unittest import mock

from .daemon import Daemon
from .machine import is_isolated
from .processes import Spawner
from .users import public_directory


class Sandbox(contextlib.ExitStack):
    """While entered, profd's directories are private and workdir is the current directory."""

    def __enter__(self):
        assert is_isolated(), "start this through tests/run, which hides the machine from profd"
        self.directory = public_directory()
        if "PROFD_KEEP" not in os.environ:
            self.callback(shutil.rmtree, self.directory, ignore_errors=True)
        self.state_dir = self.directory / "state"
        self.runtime_dir = self.directory / "run"
        self.workdir = self.directory / "work"
        self.workdir.mkdir()
        self.workdir.chmod(0o1777)
        self.enter_context(contextlib.chdir(self.workdir))

        self.enter_context(mock.patch.dict(os.environ))
        os.environ["PROFD_STATE_DIR"] = str(self.state_dir)
        os.environ["PROFD_RUNTIME_DIR"] = str(self.runtime_dir)
        for inherited in ("PROFD_AGENT", "DEBUGINFOD_URLS", "NOTIFY_SOCKET", "JOURNAL_STREAM"):
            os.environ.pop(inherited, None)

        self.daemons = []
        self.spawn = Spawner()
        self.callback(self.spawn.close)
        return self

    def start_daemon(self, *args, **options):
        """Takes the arguments of Daemon."""
        directory = self.directory / f"daemon{len(self.daemons)}"
        daemon = Daemon(self.spawn, directory, *args, **options)
        self.daemons.append(daemon)
        self.callback(daemon.close)
        return daemon.start()
