"""How often each use calls a wrapped function: `python benchmarks/calls.py`."""

import tempfile
import warnings

import carrylens

DIGITS = 5


def always_right(a, b):
    return a + b


def misses_long_carries(a, b):
    sums = [a // 10**column % 10 + b // 10**column % 10 for column in range(DIGITS + 1)]
    carries = [0, *(own >= 10 for own in sums)]
    return sum((sums[place] + carries[place]) % 10 * 10**place for place in range(DIGITS + 1))


def count_calls(adder, scratch):
    calls = 0

    def counting(a, b):
        nonlocal calls
        calls += 1
        return adder(a, b)

    def counted(name, use):
        before, result = calls, use()
        print(f"{adder.__name__}, {name}: {calls - before:,}", flush=True)
        return result

    run = counted("wrap", lambda: carrylens.wrap(counting, digits=DIGITS))
    answer = counted("ask", lambda: carrylens.ask(run, "00555+00445"))
    counted("why", lambda: answer.why)
    counted("evaluate on 100", lambda: carrylens.evaluate(run, questions=100))
    counted("mistakes", lambda: carrylens.mistakes(run))
    counted("rule", lambda: carrylens.rule(run))
    counted("study", lambda: carrylens.study(run, out=scratch, progress=False))


if __name__ == "__main__":
    warnings.simplefilter("ignore", carrylens.InputWarning)
    for adder in (always_right, misses_long_carries):
        with tempfile.TemporaryDirectory() as scratch:
            count_calls(adder, scratch)
