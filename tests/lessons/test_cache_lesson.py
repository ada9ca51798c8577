"""Lesson 23, against a server that caches as real ones do: up to the first word that differs."""

from itertools import takewhile
import json
from operator import eq
import re
import time

from agent_lessons.exercises.scripted import Provider, Reply
from harness import of_kind, said, system_of


class Caching(Provider):
    def __init__(self):
        self.last, self.cached = [], 0

    def read(self, request):
        words = json.dumps(request["messages"]).split()
        self.cached, self.last = sum(takewhile(bool, map(eq, self.last, words))), words
        return request

    def streamed(self, chunks):
        chunks[-1]["usage"]["prompt_tokens_details"] = {"cached_tokens": self.cached}
        return chunks


def a_second_later(request):
    time.sleep(1 if len(said(request)) == 1 else 0)  # so that the next line has another time
    return "Five euros."


def counts(result):
    found = re.findall(r"Cache: ([\d,]+) tokens cached, ([\d,]+) read", result.err)
    return [[int(number.replace(",", "")) for number in pair] for pair in found]


def test_each_request_begins_with_the_one_before_and_is_mostly_cached(course, server):
    server.provider, server.respond = Caching(), a_second_later
    result = course.run("23", "A bicycle?", "A dog?")
    first, second = (request["messages"] for request in server.requests)
    assert second[: len(first)] == first
    clocks = [re.search(r"\d\d:\d\d:\d\d", line)[0] for line in said(server.requests[1])[::2]]
    assert clocks[0] != clocks[1]

    assert "No hit" not in result.err
    cold, warm = counts(result)
    assert (cold[0], warm[0] >= cold[1] - 1, warm[1] < 30) == (0, True, True)
    span = of_kind(server, "LLM")[1].attributes
    assert span["llm.token_count.prompt_details.cache_read"] == warm[0]
    assert span["llm.token_count.prompt"] == sum(warm) == course.turns()[1].tokens_in
    assert float(re.search(r"first word after ([\d.]+) s", result.err)[1]) >= 1


def test_a_clock_at_the_top_breaks_the_cache(course, server):
    server.provider, server.respond = Caching(), a_second_later
    result = course.run("23", "A bicycle?", "A dog?", flags=["--clock-first"])
    first, second = (system_of(request).splitlines() for request in server.requests)
    assert (first[0] != second[0], first[1:]) == (True, second[1:])
    cached, read = counts(result)[1]
    assert (cached < 10, read > 700) == (True, True)


def test_no_count_is_not_called_0_and_a_failed_turn_leaves_the_start_as_it_was(course, server):
    server.script += ["Five euros.", Reply("No", status=400), Reply(""), Reply("No.", usage=False)]
    result = course.run("23", "One", "Two", "Three", "Four")
    assert [line.split()[0] for line in said(server.requests[3])] == ["One", "Five", "Four"]
    assert result.err.count("gives no count of cached tokens; first word after") == 2
    assert counts(result) == []
    assert result.err.count("No hit:") == 1  # the first request could have had none
