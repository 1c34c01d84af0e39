"""Does little but enter and leave frames, in every way that CPython has."""


def leaf(n):
    return n + 1


def numbers():
    yield leaf(1)
    yield 2


def relay():
    yield from numbers()


def failing():
    raise ValueError


def key(n):
    return leaf(n)


class Thing:
    def __init__(self):
        leaf(0)

    def __del__(self):
        leaf(0)


def main():
    open("stepper-ready", "w").close()
    code = leaf.__code__
    while True:
        leaf(1)
        sum(relay())
        unfinished = relay()
        next(unfinished)
        unfinished.close()
        try:
            failing()
        except ValueError:
            pass
        max(1, 2, key=key)
        Thing()
        # Its code is freed as it returns, and the next one takes its place.
        type(leaf)(code.replace(co_name="passing"), {})(1)


main()
