"""Blame's benchmark has sound cases, scores them strictly, and resumes."""

import tomllib

from agent_lessons.settings import Endpoint
from harness import ROOT, imported
import pytest


@pytest.fixture(scope="module")
def benchmark():
    return imported(ROOT / "benchmarks" / "blame.py")


def test_each_of_the_benchmarks_causes_is_one_sentence_and_no_question_has_its_answer(benchmark):
    cases = tomllib.loads(benchmark.CASES.read_text(encoding="utf-8"))["case"]
    assert sum(bool(case["cause"]) for case in cases) >= 40
    for case in cases:
        divided = benchmark.divided_of(case)
        sentences = [one.text for part in divided.parts for one in divided.sentences(part)]
        assert all(sum(cause in one for one in sentences) == 1 for cause in case["cause"]), case
        assert not any(benchmark.find(case["chat"][-1], text) for text in case["text"]), case


def test_the_benchmark_wants_every_cause_and_nothing_else(benchmark):
    named = [["a", "b"], ["a"], ["a", "b", "c"], []]
    assert [benchmark.is_right({"cause": ["a", "b"]}, one) for one in named] == [1, 0, 0, 0]
    assert [benchmark.is_right({"cause": []}, one) for one in named] == [0, 0, 0, 1]


def test_the_benchmark_resumes_after_a_kill(benchmark, tmp_path, monkeypatch):
    run, log, server = [], tmp_path / "log", Endpoint("http://127.0.0.1:1/v1", "none", "m")
    monkeypatch.setattr(benchmark, "result_of", lambda case, *_: run.append(case) or case)
    cases = [{"kind": "decoy", "reply": reply} for reply in "abc"]
    benchmark.accuracy(cases[:2], server, log, whole=False)
    log.write_bytes(log.read_bytes()[:-5])
    for _ in range(2):
        benchmark.accuracy(cases, server, log, whole=False)
    assert [case["reply"] for case in run] == ["a", "b", "b", "c"]
