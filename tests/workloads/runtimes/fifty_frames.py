"""Below 50 distinct functions, times the handler (LIBRARY SIGNAL) or a fixed piece of work."""

import ctypes
import sys
import time


def bottom():
    if len(sys.argv) > 1:
        library = ctypes.PyDLL(sys.argv[1])
        library.time_handler.restype = ctypes.c_double
        return library.time_handler(int(sys.argv[2]))
    start = time.perf_counter()
    total = 0
    for i in range(20_000_000):
        total += i % 7
    return time.perf_counter() - start


level_0 = bottom
SOURCE = "def level_{}():\n    result = level_{}()\n    return result\n"
exec(compile("".join(SOURCE.format(n + 1, n) for n in range(48)), __file__, "exec"))
print(globals()["level_48"]())
