"""Measures contenders in interleaved rounds, and prints their medians with the spread."""

import os
import statistics

ROUNDS = int(os.environ.get("PROFD_BENCH_ROUNDS", 5))
SECONDS = float(os.environ.get("PROFD_BENCH_SECONDS", 3))  # For one contender in one round.


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


class Series(list):
    """The values of one measure, one for each round."""

    @property
    def median(self):
        return statistics.median(self)

    def __str__(self):
        if min(self) == max(self):
            return _number(self.median)
        return f"{_number(self.median)} ({_number(min(self))}-{_number(max(self))})"


def interleave(contenders, rounds=ROUNDS):
    """Calls each of {name: function} once a round, starting with another one each time.

    A function returns {measure: number}. The result is {name: {measure: Series}}.
    """
    results = {name: {} for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        for name in order:
            for measure, value in contenders[name]().items():
                results[name].setdefault(measure, Series()).append(value)
        order.append(order.pop(0))
    return results


class Table:
    """Prints as Markdown, with its columns aligned."""

    def __init__(self, title, *columns):
        self.title = title
        self.rows = [list(columns)]

    @classmethod
    def of(cls, title, results):
        """What interleave returned: a row for each contender, a column for each measure."""
        measures = list(dict.fromkeys(measure for row in results.values() for measure in row))
        table = cls(f"{title}; median (least-most)", "", *measures)
        for name, row in results.items():
            table.add(name, *(row.get(measure, "-") for measure in measures))
        return table

    def add(self, *cells):
        self.rows.append([_number(c) if isinstance(c, (int, float)) else str(c) for c in cells])

    def __str__(self):
        widths = [max(3, *map(len, column)) for column in zip(*self.rows)]
        rows = [self.rows[0], ["-" * width for width in widths], *self.rows[1:]]
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
        return "\n".join(["", self.title, "", *lines])
