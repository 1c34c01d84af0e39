"""A `profctl record` in the background, which is known to be sampling."""

import socket
import subprocess
import tempfile
from pathlib import Path

from .collapsed import Profile
from .machine import PROFCTL, SLOWDOWN
from .users import public_copy

TIMEOUT_S = 60 * SLOWDOWN


class Recorder:
    """Recorder(spawn, *ARGS OF RECORD, user=). started is False if it was refused."""

    def __init__(self, spawn, *args, user=None, may_fail=False):
        directory = Path(tempfile.mkdtemp(dir=Path.cwd()))
        directory.chmod(0o777)
        self._output = directory / "profile.collapsed"
        self._control, theirs = socket.socketpair()
        self._control.settimeout(TIMEOUT_S)
        with theirs:
            self.process = spawn(
                *(public_copy(PROFCTL), "record", "--control-fd", theirs.fileno()),
                *("-o", self._output, *args),
                user=user,
                pass_fds=[theirs.fileno()],
                stderr=subprocess.PIPE,
            )
        self.started = self._control.recv(1) == b"R"
        assert self.started or may_fail, self.process.stderr.read()

    def wait(self):
        """The Profile, once the recording has ended by itself."""
        _, messages = self.process.communicate(timeout=TIMEOUT_S)
        self._control.close()
        assert self.process.returncode == 0, messages
        return Profile.parse(self._output.read_text())

    def finish(self):
        self._control.sendall(b"S")
        return self.wait()
