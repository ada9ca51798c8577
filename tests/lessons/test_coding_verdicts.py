"""Lesson 21's verdict on a file is Python's, or it says that it cannot tell.

Python itself runs only the programs that are written or generated here.
"""

from collections import Counter
from contextlib import suppress
import random
import sys

from agent_lessons import read_task
from harness import imported
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    lesson, file, shown = imported("21"), tmp_path_factory.mktemp("task") / "task.py", []
    lesson.show_step = lambda label, text: shown.append(text)

    def verdict(source):
        file.write_text(source, encoding="utf-8")
        lesson.test(read_task(str(file)), "Your file")
        if "cannot tell" in shown[-1]:
            return "cannot tell", shown[-1]
        return "passes" if shown[-1] == "passed" else "fails", shown[-1]

    return verdict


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
def test_everyday_files_get_pythons_verdict(verdict, source):
    assert verdict(source)[0] == pythons(source)


HINTS_ARE_READ = pytest.mark.skipif(sys.version_info >= (3, 14), reason="hints are read later")


@pytest.mark.parametrize(
    "source",
    [
        "assert list(set([3, 1])) == [3, 1]",
        "def f(): return {3, 1}\nfound = f()\nassert [x for x in found] == [3, 1]",
        "a = {1}\nb = a\na |= {2}\nassert b == {1}",
        "a = [1]\nb = a\na *= 2\nassert b == [1]",
        "assert reversed([1, 2]) == [2, 1]",
        "g = (n for n in [1])\nlist(g)\nassert list(g) == [1]",
        "assert any(1 / n for n in [1, 0])",
        "a = [1, 2, 3]\nfor i, x in enumerate(a): a.remove(x)\nassert a == []",
        "a = []\nany(not a.append(n) for n in [1, 2])\nassert a == [1, 2]",
        "class A:\n    def __len__(self): return 0\nassert A()",
        "class A:\n    def __init__(self): self.__x = 1\nassert A().__x == 1",
        "try: n = (5).bit_length()\nexcept Exception: n = 0\nassert n == 0",
        "try: {}[1]\nexcept KeyError as error: n = str(error)\nassert n == '1'",
        "a = 1000\nassert a is int('1000')",
        "assert round(2.675, 2) == 2.68",
        "assert 'ab'.center(5) == '  ab '",
        "import re\nassert re.split('(,)', 'a,b') == ['a', 'b']",
        "import re\nassert re.sub('a*', '-', 'baac') == '-b-c-'",
        "import re\nassert re.sub('a', r'\\n', 'a') == '\\n'",
        pytest.param("def f(x: List): return 1\nassert f(1) == 1", marks=HINTS_ARE_READ),
        "def f(): yield 1\nassert list(f()) == [1]",
        "import hashlib\nassert hashlib.md5(b'').hexdigest()[:2] == 'd4'",
        "assert (5).bit_length() == 3",
    ],
)
def test_where_the_sandbox_differs_from_python_it_cannot_tell(verdict, source):
    kind, words = verdict(source)
    assert kind == "cannot tell"
    assert words.endswith("passed") != (pythons(source) == "passes"), "the sandbox now agrees"


# Each {i}, {l} and {s} becomes an int, a list or a str: a name, or another of these.
FORMS = {
    "i": """{i} + {i} | {i} - {i} | {i} * {i} | {i} // {i} | {i} % {i} | abs({i}) | len({l})
        len({s}) | sum({l}) | max({l}) | {l}[{i}] | {l}.count({i}) | {l}.index({i}) | {l}.pop()
        {s}.count('a') | int({i} / 2) | round({i} / 2) | len(set({l})) | int({i} in {l})
        ({i} if {l} else {i}) | sum(x * x for x in {l}) | int(any(6 // x for x in {l}))
        {i}.bit_length() | dict(zip({l}, {l})).get({i}, 0) | int({s} < {s}) | {s}.find('b')""",
    "l": """{l} + {l} | {l}[{i}:] | {l}[::-1] | sorted({l}) | [x + {i} for x in {l}] | [{i}, {i}]
        [x for x in {l} if x % 2] | list(range({i} % 5)) | list(set({l})) | sorted(set({l}))
        list(reversed({l})) | map(abs, {l}) | list(dict.fromkeys({l})) | list(divmod({i}, 3))
        [len(w) for w in {s}.split()] | [k * x for k, x in enumerate({l})] | ({l} or {l})""",
    "s": """{s} + {s} | {s}.upper() | {s}.title() | {s}.strip() | {s}[{i}:] | {s}[::-1] | str({i})
        {s}.replace('a', {s}) | '-'.join({s}.split()) | ''.join(sorted({s})) | str({l})
        {s}.zfill(4) | format({i} / 3, '.2f') | {s}[{i}] | {s}.partition(' ')[0]""",
}
FORMS = {kind: text.replace("\n        ", " | ").split(" | ") for kind, text in FORMS.items()}
NAMES = {"i": ["n", "count", "2", "-1"], "l": ["xs", "seen", "[3, 1, 2]"], "s": ["s", "'b a'"]}
STATEMENTS = [
    "seen.append({i} % 9)",
    "count = {i} % 100",
    "count += 1",
    "xs = {l}",
    "xs += [{i}]",
    "xs.sort()",
    "s = {s}",
    "if {i} > {i}: n = {i}",
    "for x in list({l}): n += x",
    "for k, x in enumerate(xs): xs.remove(x)",
    "try: n = {i}\n    except (IndexError, ValueError, ZeroDivisionError): n = 0",
]


def filled(dice, form, depth):
    def value(kind):
        if depth == 0 or dice.random() < 0.4:
            return f"({dice.choice(NAMES[kind])})"
        return f"({filled(dice, dice.choice(FORMS[kind]), depth - 1)})"

    first, *others = form.split("{")
    return first + "".join(value(other[0]) + other[2:] for other in others)


def program(dice):
    """A function with state, then tests and steps. Most expected values are Python's own."""
    body = [filled(dice, form, 1) for form in dice.sample(STATEMENTS, dice.randint(0, 3))]
    result = filled(dice, dice.choice(FORMS[dice.choice("ils")]), 1)
    lines = ["count = 0", "def f(n, xs, s, seen=[]):", "    global count"]
    lines += [f"    {line}" for line in [*body, f"return {result}"]]
    lines += ["n = 1", "xs = [5, 2, 8]"]
    for number in range(dice.randint(1, 4)):
        lines += dice.sample([f"n = {dice.randint(-2, 4)}", "xs.append(n)", "count = 3"], 1)
        call = (
            f"f(n, {dice.choice(['xs', '[4, 0, 4]', '[]'])}, {dice.choice(['a b', ' ab', ''])!r})"
        )
        # Sometimes the value that it would have if no other test had run, as a learner may think.
        above = [line for line in lines if "f(n," not in line or line.startswith("def")]
        value, space = 0, {"__name__": "__main__"}
        with suppress(Exception):
            exec("\n".join(above if dice.random() < 0.3 else lines), space)
            value = eval(call, space)
            value = value if isinstance(value, int | str | list) else list(value)
        forms = [
            f"assert {call} == {value!r}",
            f"assert {call} == {value!r}  # hidden" if number else f"assert {value!r} == {call}",
            f"assert not {call} != {value!r}, 'differs'",
            f"for _ in range(2):\n    assert {call} == {value!r}",
            f"if __name__ == '__main__':\n    assert {call} == {value!r}",
            f"assert {call} != {value!r}",
        ]
        lines += dice.choices(forms, [10, 3, 1, 1, 1, 1])
    return "\n".join(lines)


def test_generated_programs_get_pythons_verdict_or_none(verdict):
    tally = Counter()
    for seed in range(300):
        source = program(random.Random(seed))
        kind, words = verdict(source)
        assert kind in (pythons(source), "cannot tell"), f"seed {seed}: {words}\n{source}"
        tally[kind] += 1
    # The programs are rich in what the sandbox lacks. Even so, most must get a verdict.
    assert min(tally["passes"], tally["fails"]) >= 50, tally
    assert tally["cannot tell"] <= 100, tally
