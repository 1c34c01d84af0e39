"""Spends about three times as long in heavy as in light, and prints heavy's real share."""

import sys
import time


def heavy():
    total = 0
    for i in range(30000):
        total += i * i % 7
    return total


def light():
    total = 0
    for i in range(10000):
        total += i * i % 7
    return total


def main(seconds):
    spent = {heavy: 0.0, light: 0.0}
    while sum(spent.values()) < seconds:
        for function in spent:
            start = time.thread_time()
            function()
            spent[function] += time.thread_time() - start
    print(spent[heavy] / sum(spent.values()))


main(float(sys.argv[1]))
