"""`profctl top` in a real terminal, and without one."""

import pytest

from harness import PROFCTL, profctl, profctl_json, run, wait_for, workload


class Terminal:
    def __init__(self, socket_path):
        self._tmux = ["tmux", "-S", socket_path, "-f", "/dev/null"]

    def tmux(self, *args, **options):
        return run(*self._tmux, *args, **options).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_for(self, *texts):
        """The screen, once it shows all of these."""

        def screen_if_shown():
            screen = self.tmux("capture-pane", "-p")
            return all(text in screen for text in texts) and screen

        return wait_for(screen_if_shown, f"the screen to show {texts}")


@pytest.fixture
def terminal(workdir):
    terminal = Terminal(workdir / "tmux")
    yield terminal
    terminal.tmux("kill-server", check=False)


def test_top_drills_down_from_a_process_to_a_functions_callers(daemon, spawn, terminal):
    target = spawn(workload("spin"))
    script = f"{PROFCTL} top -p {target.pid}; echo left with $?; sleep 600"
    terminal.tmux("new-session", "-d", "-x", "90", "-y", "20", script, env={"SHELL": "/bin/sh"})
    terminal.wait_for("PROCESS", f"{target.pid}  spin", "spin_inner")

    terminal.press("Enter")
    assert "PROCESS" not in terminal.wait_for(f"Process {target.pid} (spin)", "spin_inner")
    terminal.press("Enter")
    terminal.wait_for("CALLED BY", "%: spin_inner", "%  spin_outer")
    terminal.press("Enter")
    terminal.wait_for("%: spin_outer", "%  main", "%  spin_inner")

    terminal.tmux("resize-window", "-x", "10", "-y", "2")
    terminal.tmux("resize-window", "-x", "90", "-y", "20")
    terminal.press("Left", "Left", "Left", "Space")
    terminal.wait_for("PROCESS", "Paused")
    terminal.press("q")
    terminal.wait_for("left with 0")


def test_without_a_terminal_top_prints_one_view(daemon, spawn):
    target = spawn(workload("spin", name="a\x1b[2Jb"))
    arguments = ["top", "-p", target.pid, "-F", "999", "-d", "500ms"]

    view = profctl_json(*arguments)
    assert [process["pid"] for process in view["processes"]] == [target.pid]
    assert view["functions"][0]["name"] == "spin_inner"

    text = profctl(*arguments).stdout
    assert "spin_inner" in text and "a?[2Jb" in text
