"""`lessons blame` and /blame. The slow tests score with a real model: SmolLM2-360M."""

from copy import deepcopy
from dataclasses import replace
import itertools
import json
import re
import threading

from agent_lessons.debugger.blame.logprobs import LocalModel, Logprobs
from agent_lessons.debugger.blame.measure import Asking
from agent_lessons.debugger.blame.parts import divide
from agent_lessons.debugger.blame.verdict import Blame
from agent_lessons.record import bodies
from agent_lessons.record.record import Message, ToolCall
from agent_lessons.services.background import started_services
from agent_lessons.services.models import template
from agent_lessons.settings import Endpoint
from harness import Terminal, call, facts, posix_only, said, until
import pytest

QUESTION = "What is my seat?"


def seat(request):
    return "Your seat is 47." if "seat is 47" in json.dumps(request) else "I do not know."


def chat(turns, *planted):
    messages = [{"role": "system", "content": "Be brief."}]
    for turn in range(turns):
        line = "My seat is 47." if turn in planted else f"Small talk, number {turn + 1000}."
        messages += [{"role": "user", "content": line}, {"role": "assistant", "content": "OK."}]
    return {"model": "m", "messages": [*messages, {"role": "user", "content": QUESTION}]}


def blamed(request, model=seat, text="47", **options):
    measure = Asking(model, text, model(request))
    return Blame(divide(request, QUESTION), measure, **options)


def first_messages(blame):
    return sorted(part.messages[0] for part in blame.causes)


@pytest.mark.parametrize("turns", [3, 10, 100])
@pytest.mark.parametrize("text", ["47", ""])
def test_the_cause_is_found_wherever_it_is_in_about_twenty_calls(turns, text):
    for planted in {*range(0, turns, 7), turns - 1}:
        blame = blamed(chat(turns, planted), text=text)
        assert (blame.verdict, first_messages(blame)) == ("cause", [2 + 2 * planted])
        assert blame.measure.calls <= 20


@pytest.mark.parametrize(("turns", "copies"), [(3, (0, 2)), (100, (4, 90)), (100, (50, 51))])
def test_a_fact_that_is_there_twice_is_not_the_models_own(turns, copies):
    blame = blamed(chat(turns, *copies))
    assert (blame.verdict, first_messages(blame)) == ("either", [2 + 2 * n for n in copies])
    assert "model itself" not in blame.summary


def test_two_parts_that_are_both_needed_are_both_found():
    blame = blamed(chat(40, 3, 30), lambda r: "47" if json.dumps(r).count("is 47") == 2 else "No")
    assert (blame.verdict, first_messages(blame)) == ("cause", [8, 62])


@pytest.mark.parametrize("turns", [0, 3, 100])
def test_when_nothing_matters_it_came_from_the_model(turns):
    blame = blamed(chat(turns), lambda _: "Seat 47.")
    assert (blame.verdict, blame.causes) == ("model", [])
    assert blamed(chat(turns), lambda _: "Seat 47.", "seat").verdict == "question"


def test_chance_is_not_taken_for_a_cause():
    replies = itertools.cycle(["47", "47", "No"])
    assert blamed(chat(3), lambda _: next(replies)).verdict == "cannot tell"
    one_slip = itertools.chain(["47"] * 3, ["No"], itertools.repeat("47"))
    assert blamed(chat(3), lambda _: next(one_slip)).verdict == "model"


def test_a_search_that_reaches_its_limit_says_so_and_claims_nothing():
    blame = blamed(chat(100, 70), most_calls=5)
    assert (blame.verdict, blame.measure.calls, blame.complete) == ("cannot tell", 5, False)
    assert "limit of 5 calls" in blame.summary


def test_agnos_references_are_passages_and_the_question_stays():
    passages = json.dumps([{"content": "Gate 9.\n\nIt is far."}, "My seat is 47."], indent=2)
    text = f"{QUESTION}\n\nUse these references:\n<references>\n{passages}\n</references>"
    request = {"messages": [{"role": "user", "content": text}]}
    divided = divide(request, QUESTION)
    assert [part.kind for part in divided.parts] == ["paragraph", "passage", "passage"]
    assert [part.text for part in blamed(request).causes] == ['"My seat is 47."']
    assert divided.question_text.startswith(QUESTION)


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_passage_is_one_part_whatever_it_holds(role):
    passages = [
        "trains.md > Trains > Seats\nNote: pick one.\n\n- By a window\n- My seat is 47.",
        f"[2024] trip.md\n<details>\n{QUESTION}\n</details>\n\n[A link](x.md)\n\n    [table]",
        "a.txt\nOne line.",
    ]
    quoted = "".join(f"<passage>\n{passage}\n</passage>\n\n" for passage in passages)
    messages = [{"role": "system", "content": quoted}, {"role": "user", "content": QUESTION}]
    request = {
        "messages": messages if role == "system" else [{"role": role, "content": quoted + QUESTION}]
    }
    blame = blamed(request)
    blame.find_sentences()
    assert [(part.kind, part.text) for part, _ in blame.rows] == [("passage", p) for p in passages]
    assert blame.ranked[0][1].sentences == ["- My seat is 47."]
    assert blame.divided.question_text.endswith(QUESTION)


def test_passages_of_one_line_each_are_told_apart_by_their_sources():
    request = chat(0)
    request["messages"][0]["content"] = "<passages>\n[a.md] One.\n[b.md] Two.\n</passages>"
    found = [(part.kind, part.text) for part in divide(request, QUESTION).parts]
    assert found == [("passage", "[a.md] One."), ("passage", "[b.md] Two.")]


def test_anthropics_blocks_are_divided_and_stay_valid():
    uses = [{"type": "tool_use", "id": i, "name": "f", "input": {}} for i in "ab"]
    results = [{"type": "tool_result", "tool_use_id": i, "content": f"Got {i}"} for i in "ab"]
    request = {
        "system": [{"type": "text", "text": "One.\n\nTwo."}, {"type": "text", "text": "Three."}],
        "messages": [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": uses},
            {"role": "user", "content": results},
        ],
    }
    untouched, divided = deepcopy(request), divide(request, QUESTION)
    assert [part.text for part in divided.parts] == ["One.", "Two.", "Three.", "Got a", "Got b"]
    assert divided.without([0, 2])["system"] == [{"type": "text", "text": "Two."}]
    bare = divided.without([0, 1, 2, 4])
    assert "system" not in bare
    assert [block["content"] for block in bare["messages"][2]["content"]] == ["Got a", "(left out)"]
    assert request == untouched


class Guesser(LocalModel):
    """A model with a word for a token. It needs the chat for "Kenya", and then knows the rest."""

    def tokens(self, text, is_prompt=False):
        return [{"id": word.strip(), "piece": word} for word in re.findall(r"\s*\S+", text)]

    def logprobs(self, before, wanted):
        return [-9.0 * (word == "Kenya" and "Kenya" not in str(before)) for word in wanted]

    def write(self, prompt, most_tokens, stop):
        return "Nairobi" if "Kenya" in prompt else "Where are you?"


def test_words_that_the_reply_itself_gives_away_are_not_the_models_own(monkeypatch):
    monkeypatch.setattr(template, "prompt", lambda _, request: json.dumps(request))
    request = chat(3)
    request["messages"][3]["content"] = "I am in Kenya."
    made = replace(bodies.call_of(request, ""), reply=Message("assistant", "In Kenya , Nairobi"))
    blame = Blame(divide(request, QUESTION), Logprobs.of(Guesser(None), made, "Nairobi"))
    assert (blame.verdict, first_messages(blame)) == ("cause", [4])


def parts_of(course, *arguments):
    result = course.lessons("blame", "last", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)["parts"]


def test_a_saved_turn_on_anthropics_api(course, server):
    server.respond = lambda request: seat(request) if said(request)[-1] == QUESTION else "OK."
    course.run("03", "Hello.", "My seat is 47.", "I like figs.", QUESTION)
    before = course.turns()
    first, *others = parts_of(course, "47")
    assert (first["messages"], first["score"]) == ([4, 5], 1)
    assert [part["score"] for part in others] == [0, 0, 0]
    assert course.turns() == before
    result = course.lessons("blame", "last", "Porto")
    assert result.status == 2
    assert '"Porto" is not in the reply' in result.err


def test_one_memory_is_told_from_another(course, server):
    server.script += ["OK.", facts(diet="vegan", job="my seat is 47", home="Braga")]
    server.respond = lambda request: facts() if "response_format" in request else seat(request)
    course.run("11", "Here are some facts.", QUESTION)
    first, *others = parts_of(course)
    assert (first["kind"], first["text"]) == ("memory", "- job: my seat is 47")
    assert [part["kind"] for part in others].count("memory") == 2
    assert not any(part["score"] for part in others)


def test_a_tools_result_is_a_part(course, server):
    server.script += [call("get_fare", city="Porto")]
    server.respond = lambda request: "It is 27." if ": 27" in str(request) else "No idea."
    course.run("12", "How much to Porto?")
    first = parts_of(course, "27")[0]
    assert (first["kind"], first["messages"]) == ("result", [len(server.requests[1]["messages"])])


def test_in_a_chat_it_draws_the_request_and_changes_nothing(course, server):
    server.respond = lambda request: seat(request) if said(request)[-1] == QUESTION else "OK."
    lines = ["My seat is 47.", *(f"Talk {n} [red]\x1b[2J" for n in range(12)), QUESTION]
    result = course.run("10", "/blame", *lines, "/blame 47", "/why 47", "Bye now.", "/help")
    assert "Say something first" in result.err
    screen = result.err.partition("What made it say")[2].partition("Method: ask again")[0]
    [barred] = [line for line in screen.splitlines() if "█" in line]
    assert barred.split()[:6] == ["2", "user", "My", "seat", "is", "47."]
    assert len(barred) <= 80
    assert "\x1b" not in screen
    assert "--without 2 --without 3\n" in result.err
    assert "Sent. It was in message 2" in result.err
    assert "/blame [TEXT]" in result.err
    assert said(server.requests[-1])[::2] == [*lines, "Bye now."]
    assert len(course.turns()) == len(lines) + 1


def test_piped_it_states_its_limit_where_calls_may_cost_money(course, server):
    course.run("10", "One.", "Two.", "Three.")
    result = course.lessons("blame", "last", "--max-calls", 4, OPENAI_API_KEY="sk-test-12345678")
    assert "stops at 4 at most. That may cost money." in result.err
    assert len(server.requests) == 3 + 4


@posix_only
def test_a_person_is_asked_first_and_ctrl_c_returns_to_the_chat(course, server):
    course.env["OPENAI_API_KEY"] = "sk-test-12345678"
    terminal, release = Terminal(course, "09"), threading.Event()
    terminal.say("Hello\r")
    terminal.say("/blame\r")
    terminal.wait_for("Go ahead?")
    terminal.type("n\r")
    terminal.wait_for("Nothing was sent")
    assert len(server.requests) == 1
    server.respond = lambda _: release.wait(60) and "Late."
    terminal.say("/blame\r")
    terminal.wait_for("Go ahead?", 2)
    terminal.type("y\r")
    until(lambda: len(server.requests) == 2)
    terminal.type("\x03")
    terminal.wait_for("Stopped at call 1")
    release.set()
    terminal.say("Still there?\r")
    terminal.wait_for("Late.")


@pytest.mark.slow
@pytest.mark.xdist_group("model")
def test_the_local_model_scores_by_logprobs_that_are_true(small):
    assert small.run("03", "Say hello in one word.", "And again.").status == 0
    found = json.loads(small.lessons("blame", "last", "--json").out)
    assert found["method"] == "logprobs"
    assert sorted(part["messages"] for part in found["parts"]) == [[1], [2, 3]]
    assert "has only" in small.lessons("replay", "last", "--model", "gpt-x").err
    assert small.lessons("replay", "last").status == 0

    running = started_services(small.home)[0].running()
    server = Endpoint(f"http://127.0.0.1:{running.port}/v1", running.key, running.label)
    model, request = LocalModel(server), chat(2, 0)
    request["messages"][1]["content"] = line = "My seat is 47 in coach Zebra."
    made = replace(bodies.call_of(request, ""), reply=Message("assistant", f"{line} 🦓"))
    blame = Blame(divide(request, QUESTION), Logprobs.of(model, made, "zebra"))
    assert (blame.verdict, first_messages(blame)) == ("cause", [2])

    # The reply repeats the prompt, so the server guesses ahead unless it is kept from that.
    measure = Logprobs.of(model, replace(made, reply=Message("assistant", f"{line[:-6]}B.")), "")
    before = [token["id"] for token in model.tokens(template.prompt(server, request), True)]
    tokens = measure.reply
    singly = [model.logprobs(before + tokens[:n], [token])[0] for n, token in enumerate(tokens)]
    assert sum(model.logprobs(before, tokens)) > sum(singly) + 1
    assert measure._logprob(request) == pytest.approx(sum(singly), abs=0.3)

    asking = replace(
        made, reply=Message("assistant", "", (ToolCall.of("find", '{"coach": "Zebra"}'),))
    )
    blame = Blame(divide(request, QUESTION), Logprobs.of(model, asking, "Zebra"))
    assert first_messages(blame) == [2]
