"""Threads, garbage, exceptions and code loading for argv[1] seconds. Prints its results."""

import asyncio
import gc
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor


class Node:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        self.cycle = None


def descend(depth):
    if depth == 0:
        raise KeyError(Node())
    return (
        max((depth,), key=lambda _: descend(depth - 1)) if depth % 16 == 0 else descend(depth - 1)
    )


async def count(n):
    await asyncio.sleep(0)
    return n and n + await count(n - 1)


def job(seed):
    total = asyncio.run(count(seed + 20))
    for i in range(40):
        scope = {}
        exec(f"def f{i}(n):\n    yield from range(n + {i})\nresult = sum(f{i}({seed}))", scope)
        try:
            descend(i * 8)
        except KeyError:
            total += scope["result"]
    gc.collect(1)
    return zlib.crc32(zlib.compress(str(total).encode() * 5000))


results = set()
end = time.monotonic() + float(sys.argv[1])
while not results or time.monotonic() < end:
    with ThreadPoolExecutor(4) as pool:
        results.add(sum(pool.map(job, range(8))))
print(sorted(results))
