"""How quickly the flame graph answers at 100,000 distinct stacks."""

import contextlib
import random
import time
from pathlib import Path

from harness import Sandbox, profctl
from harness.bench import Table, interleave
from harness.browser import Browser
from harness.recordings import samples, write_recording

STACKS = 100_000
# Each runs in the page. The time is from there until the browser has drawn the result.
ACTIONS = {
    "hover": "canvas.dispatchEvent(new MouseEvent('mousemove', over(0.1, 5)))",
    "zoom": "canvas.dispatchEvent(new MouseEvent('click', over(0.1, 5)))",
    "unzoom": "document.querySelector('#reset').click()",
    "search": "search.value = 'fn_12'; search.dispatchEvent(new Event('input'))",
    "search again": "search.value = 'fn_13'; search.dispatchEvent(new Event('input'))",
    "invert": "document.querySelector('#bottom-up').click()",
}
TIMED = """
    const done = arguments[0], canvas = document.querySelector('#flame canvas');
    const over = (share, depth) => {
        const { left, top, width } = canvas.getBoundingClientRect();
        return { clientX: left + share * width, clientY: top + depth * 20 + 10 };
    };
    const start = performance.now();
    %s;
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"""


def random_walks():
    """Stacks 20 to 50 deep through a call graph of 20,000 functions that favours some calls."""
    chance = random.Random(1)
    callees = [[chance.randrange(20_000) for _ in range(6)] for _ in range(20_000)]
    stacks = {}
    while len(stacks) < STACKS:
        path = [0]
        for _ in range(chance.randrange(20, 50)):
            path.append(callees[path[-1]][min(5, int(chance.expovariate(1.5)))])
        stacks[";".join(f"fn_{function}" for function in path)] = None
    return [samples(i // 10_000, 1, stack) for i, stack in enumerate(stacks)]


def measure(browser, path):
    browser.driver.get("about:blank")
    start = time.monotonic()
    browser.driver.get(path.resolve().as_uri())
    browser.driver.execute_async_script(TIMED % "")
    figures = {"MB": path.stat().st_size / 1e6, "open, ms": 1000 * (time.monotonic() - start)}
    for name, action in ACTIONS.items():
        figures[f"{name}, ms"] = browser.driver.execute_async_script(TIMED % action)
    return figures


def main():
    with Sandbox(), contextlib.closing(Browser()) as browser:
        write_recording("in.profd", random_walks())
        profctl("report", "in.profd", "-o", "out.html")
        contenders = {"profctl": lambda: measure(browser, Path("out.html"))}
        title = f"A flame graph of {STACKS:,} distinct stacks in Chromium, without a GPU"
        print(Table.of(title, interleave(contenders)))


if __name__ == "__main__":
    main()
