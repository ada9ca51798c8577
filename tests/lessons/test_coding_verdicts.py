"""Lesson 21's checks, taken in order, run a file as Python does.

Python itself runs only the programs that are written or generated here.
"""

from collections import Counter
from contextlib import suppress
import random

from agent_lessons import Task
from harness import imported
import pytest


@pytest.fixture(scope="module")
def lesson():
    return imported("21")


def pythons(source):
    try:
        exec(source, {"__name__": "__main__"})
    except Exception:
        return "fails"
    return "passes"


STACK = """class Stack:
    def __init__(self): self.items = []
    def push(self, x): self.items.append(x)
s = Stack()
"""


@pytest.mark.parametrize(
    "source",
    [
        "def f(x, seen=[]):\n seen.append(x)\n return seen\nassert f(1) == [1]\nassert f(2) == [2]",
        "def f(x): return 2 * x\nn = 1\nassert f(n) == 2\nn = 5\nassert f(n) == 10",
        STACK + "s.push(1)\nassert s.items == [1]\ns.push(2)\nassert s.items == [1, 2]",
        "def f(): return 1\nassert f() is True",
        "def f(): return 1\nassert f()\nassert not f() > 2, 'why'",
        "assert 1 / 0",
        "def f(): return 1\nassert f() == 1\n[][0]",
        "x = 1; assert x == 1; x = 2\nassert x == 1",
        "for n in range(3):\n    assert n < 2",
        "if __name__ == '__main__':\n    assert 1 == 2",
        "def test_it():\n    assert 1 == 2\ntest_it()",
        "assert range(3) == 'range(0, 3)'",
        "from collections import deque\nassert deque([1]) == [1]",
        "from collections import Counter\nassert Counter('aa') == {'a': 2}",
        "result = 1\nexpected = 2\nassert result + expected == 3\nassert result == 1",
        "def f(xs):\n  seen = set()\n  seen.add(1)\n  return [x for x in xs if x in seen]\n"
        "assert f([1, 2]) == [1]",
        "def f(xs): return sorted(set(xs))\nassert f([3, 1]) == [1, 3]",
        "import re\nassert re.sub('[^a-z]+', '-', 'a, b') == 'a-b'",
        "assert all(c.isdigit() for c in '12')",
    ],
)
def test_everyday_files_get_pythons_verdict(lesson, source):
    problem, _ = lesson.first_failure(Task.of("", source))
    assert ("fails" if problem else "passes") == pythons(source)


def test_the_chapters_two_differences_from_python_still_hold(lesson):
    assert "ValueError" in lesson.failure("", "float('1_0')", 10)
    assert lesson.failure("", "list(set([3, 1]))", list({3, 1}))


STEPS = ["n = 2", "n += 1", "seen.append(n)", "seen.clear()", "f(n)", "seen[0]"]
TESTS = [
    "assert f(n) == {value}",
    "assert f(n) == {value}  # hidden",
    "assert {value} == f(n), 'differs'",
    "assert f(n) != {value}",
    "for _ in range(2):\n    assert f(n) == {value}",
    "if __name__ == '__main__':\n    assert f(n) == {value}",
    "def test_f():\n    assert f(n) == {value}\ntest_f()",
    "def test_unused():\n    assert f(n) == -1",
]


def program(dice):
    """A function with state, then steps and tests. Each expected value is Python's own."""
    lines = ["n, seen = 1, []", "def f(n):\n    seen.append(n)\n    return sum(seen)"]
    for _ in range(dice.randint(1, 4)):
        lines.append(dice.choice(STEPS))
        value, space = 0, {"__name__": "__main__"}
        with suppress(AssertionError, IndexError):
            exec("\n".join(lines), space)
            value = eval("f(n)", space)
        lines.append(dice.choice(TESTS).format(value=value))
    return "\n".join(lines)


def test_the_checks_of_a_generated_program_pass_just_when_the_program_does():
    tally = Counter()
    for seed in range(200):
        source = program(random.Random(seed))
        checks = Task.of("", source).checks
        verdicts = {pythons(f"{c.before}assert {c.call} == {c.expected!r}") for c in checks}
        assert ("fails" if "fails" in verdicts else "passes") == pythons(source), source
        tally[pythons(source)] += 1
    assert min(tally["passes"], tally["fails"]) >= 50, tally
