"""Blame finds the sentences of a long cause."""

from dataclasses import replace
import itertools
import json
import re

from agent_lessons.debugger.blame.logprobs import LocalModel, Logprobs
from agent_lessons.debugger.blame.measure import Asking
from agent_lessons.debugger.blame.parts import divide
from agent_lessons.debugger.blame.verdict import Blame
from agent_lessons.record import bodies
from agent_lessons.record.record import Message
from agent_lessons.services.models import template
from hypothesis import given, strategies
import pytest

QUESTION = "Which country is it in?"
NAPLES = "It is now in Naples."


def filler(size, **planted):
    sentences = [f"Note {n} says that the box is still in good order." for n in range(size)]
    for place, sentence in planted.items():
        sentences[int(place[2:])] = sentence
    return " ".join(sentences)


def request_with(result, system="Be brief."):
    made = {"id": "1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": "", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": result},
    ]
    return {"model": "m", "messages": messages}


def needs(*words):
    return lambda request: "Italy" if all(word in str(request) for word in words) else "No idea"


class Scorer(LocalModel):
    """Stands for llama.cpp, with a word for a token. It counts what its cache does not hold."""

    def __init__(self, model):
        self.server, self.model, self.cache, self.read = None, model, [], 0

    def tokens(self, text, is_prompt=False):
        return [{"id": word.strip(), "piece": word} for word in re.findall(r"\s*\S+", text)]

    def logprobs(self, before, wanted):
        same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(before, self.cache))  # noqa: B905
        self.read += len(before) - len(list(same)) + len(wanted) - 1
        self.cache = before
        return [0.0 if self.model(" ".join(before)) == word else -9.0 for word in wanted]

    def write(self, prompt, most_tokens, stop):
        self.logprobs(prompt.split(), self.model(prompt).split())
        return self.model(prompt)


@pytest.fixture(params=["ask again", "logprobs"])
def blamed(request, monkeypatch):
    """Gives the sentences of each cause, and the cost with them over the cost without."""
    monkeypatch.setattr(template, "prompt", lambda _, body: json.dumps(body["messages"]))

    def blamed(body, model, **options):
        sent, scorer = [], Scorer(model)
        measure = Asking(
            lambda body: sent.append(body["messages"]) or model(body), "Italy", "Italy"
        )
        if request.param == "logprobs":
            call = replace(bodies.call_of(body, ""), reply=Message("assistant", "Italy"))
            measure = Logprobs.of(scorer, call, "Italy")
        blame = Blame(divide(body, QUESTION), measure, **options)
        before = scorer.read or len(json.dumps(sent))
        blame.find_sentences()
        found = [list(finding.sentences) for _, finding in blame.ranked[: len(blame.causes)]]
        return found, (scorer.read or len(json.dumps(sent))) / before, blame

    return blamed


@pytest.mark.parametrize("size", [30, 200])
def test_one_sentence_in_other_words_is_found_for_at_most_twice_the_cost(blamed, size):
    for place in {*range(0, size, size // 5 + 1), size - 1}:
        body = request_with(filler(size, **{f"at{place}": NAPLES}))
        found, cost, _ = blamed(body, needs("Naples"))
        assert (found, cost <= 2) == ([[NAPLES]], True), (place, cost)


def test_a_sentence_with_the_words_takes_one_call_and_a_decoy_is_not_blamed(blamed):
    plain = request_with(filler(50, at20="It is in Italy."))
    found, _, blame = blamed(plain, needs("in Italy"))
    assert (found, blame.measure.calls <= 7) == ([["It is in Italy."]], True)
    for cause in (NAPLES, "It is in Italy."):
        body = request_with(filler(50, at3="Italy makes the box.", at30=cause))
        assert blamed(body, needs(cause))[0] == [[cause]]


def test_two_sentences_that_combine_are_both_found(blamed):
    both = ["It is at depot 4.", "Depot 4 is in Naples."]
    body = request_with(filler(16, at2=both[0], at13=both[1]))
    assert blamed(body, needs(*both), most_calls=80)[0] == [both]


def test_at_twice_the_cost_it_stops_with_more_sentences_and_says_so(blamed):
    planted = {f"at{n}": f"Clue {n} is here." for n in range(0, 64, 8)}
    found, cost, blame = blamed(request_with(filler(64, **planted)), needs(*planted.values()))
    assert cost <= 2
    assert not found[0] or set(planted.values()) < set(found[0])
    assert "--max-calls 80" in blame.summary


def test_each_copy_of_a_fact_is_narrowed_with_the_other_out(blamed):
    body = request_with(filler(8, at1=NAPLES), system=filler(8, at6="Naples has it."))
    found, _, blame = blamed(body, needs("Naples"))
    assert (blame.verdict, sorted(found)) == ("either", [[NAPLES], ["Naples has it."]])


def test_a_result_in_an_earlier_turn_is_narrowed_and_keeps_its_call(blamed):
    body = request_with(filler(20, at9=NAPLES))
    body["messages"][1]["content"] = "Track it."
    body["messages"] += [{"role": "assistant", "content": "Done."}]
    body["messages"] += [{"role": "user", "content": QUESTION}]
    found, _, blame = blamed(body, needs("Naples"))
    assert found == [[NAPLES]]
    emptied = blame.divided.without([], blame.divided.sentences(blame.causes[0]))
    assert [m["role"] for m in emptied["messages"]] == [m["role"] for m in body["messages"]]


def test_one_slip_by_chance_blames_no_sentence():
    body, slips = request_with(filler(32, at2=NAPLES)), []
    model = needs("Naples")
    measure = Asking(lambda body: slips.pop() if slips else model(body), "Italy", "Italy")
    blame = Blame(divide(body, QUESTION), measure, most_calls=80)
    slips.append("No idea")
    blame.find_sentences()
    assert blame.ranked[0][1].sentences == [NAPLES]


def sentences_of(result):
    divided = divide(request_with(result), QUESTION)
    return divided, divided.sentences(divided.parts[-1])


@pytest.mark.parametrize(
    ("joint", "sentences"),
    [
        (" ", ["Dr. Li paid 3.50, e.g. in cash.", 'She said "Go!"', "Why?", "see a.b.txt"]),
        ("\r\n", ["1. Pack it", "2. Send it", "| Faro | 27 |"]),
        ("", ["今日は晴れ。", "駅は近い。"]),
        (" ", ['[{"city": "Faro, PT",', '"fare": 27},', '{"city": "Porto"}]']),
    ],
)
def test_a_sentence_is_also_a_line_or_a_field(joint, sentences):
    assert [one.text for one in sentences_of(joint.join(sentences))[1]] == sentences


@given(strategies.text('ab .?\n,"{:', min_size=1), strategies.randoms())
def test_leaving_sentences_out_takes_nothing_else(text, dice):
    divided, sentences = sentences_of(text)
    gone = [one for one in sentences if dice.random() < 0.5]
    left = divided.without([], gone)["messages"][-1]["content"].replace("(left out)", "")
    kept = "".join(one.text for one in sentences if one not in gone)
    assert re.findall(r"\w", left) == re.findall(r"\w", kept)


def test_a_saved_turn_shows_the_sentence_and_keeps_its_json_keys(course, server):
    server.respond = needs("Naples")
    course.run("03", filler(12, at7=NAPLES), QUESTION)
    found = json.loads(course.lessons("blame", "last", "Italy", "--json").out)
    keys = "id call reply text method threshold verdict summary complete calls parts"
    assert list(found) == keys.split()
    part, _ = found["parts"]
    assert list(part) == "messages text score kind matters left_out_with sentences".split()  # noqa: SIM905
    assert (part["sentences"], found["calls"]) == ([NAPLES], len(server.requests) - 2)
    shown = course.lessons("blame", "last").out
    assert f"> {NAPLES}" in shown
