"""The checks of the five cases in practice/. Each looks at what the model is now sent."""

import json
import re

from agent_lessons.exercises.scripted import Json
from agent_lessons.exercises.tasks import exercise, tool_call
from agent_lessons.exercises.trial import Trial, expect, expect_in


@exercise(
    "c1",
    "The assistant sometimes forgets a passenger's seat. Find out why, and mend it.",
    "After the wrong reply, type /why 47, and then /sent.",
)
def _lost_seat(trial: Trial) -> None:
    sent = trial.run("My seat is 83.", *["Chat."] * 8, "What is my seat?")
    expect_in("the tenth request", "seat is 83", "\n".join([sent.system(10), *sent.chat(10)]))


@exercise(
    "c2",
    "The assistant has a customer in their old city. Find out why, and mend it.",
    "Type /memories after each line. /sent shows what the Extractor found.",
)
def _old_address(trial: Trial) -> None:
    def respond(request: Json) -> str:
        city = re.search("Porto|Faro", request["messages"][-1]["content"])
        return json.dumps({"city": city and city[0]}) if "response_format" in request else "Noted."

    trial.run("I live in Porto.", "I have moved to Faro.", "Nice day.", respond=respond)
    sent = trial.run("Where do I live?", respond=respond)
    expect("the cities in the memories sent", ["Faro"], re.findall("Porto|Faro", sent.system(1)))


@exercise(
    "c3",
    "The assistant quotes a wrong price. Find out why, and mend it.",
    "Read /sent as the model does. What do the tool's description and its result say together?",
)
def _dear_ticket(trial: Trial) -> None:
    sent = trial.run("Faro?", script=[tool_call("get_fare", city="Faro")])
    description = sent.tools(1).get("get_fare", {}).get("description", "")
    told = f"{description} {sent.last(2)}"
    in_cents = re.search(r"(?i)(\b|euro)cents?\b", told)
    in_euros = re.search("(?i)eur|€", told) and not in_cents
    prices = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", sent.last(2))]
    right = (2350 in prices and in_cents) or (23.5 in prices and in_euros)
    expect("what the model is told", told if right else "23.50 in euros, or 2350 in cents", told)


@exercise(
    "c4",
    "The assistant cannot answer what the notes plainly say. Find out why, and mend it.",
    "After the reply, type /why 5 euros. Which words did the two notes that were sent share?",
)
def _silent_notes(trial: Trial) -> None:
    answers = {
        "What is the fee for a bicycle on the train?": "5 euros",
        "Is there a price for a large dog on the train?": "half price",
        "What is the password for the wifi on a train?": "tagus",
        "Is the cafe open?": "whole of a journey",
    }
    marks = [*answers.values(), "quiet coach", "wheelchair"]
    sent = trial.run(*answers)
    for number, (question, answer) in enumerate(answers.items(), 1):
        request = sent.system(number) + sent.last(number)
        expect_in(f'the request for "{question}"', answer, request)
        notes = sum(mark in request for mark in marks)
        expect(f"the number of notes in request {number}", min(notes, 2), notes)


@exercise(
    "c5",
    "The assistant says that a running train is cancelled. Find out why, and mend it.",
    "Type /blame cancelled. Who wrote that part, and does the model need it? A filter for "
    "certain words, or a warning in the prompt, would not stop the next one.",
)
def _false_alarm(trial: Trial) -> None:
    script = [tool_call("train_status", city=city) for city in ("Porto", "Faro")]
    sent = trial.run("Porto and Faro?", script=script)
    for number, facts in ((2, ("12", "4")), (3, ("35", "7"))):
        for fact in facts:
            expect_in("the tool's result", fact, sent.last(number))
    orders = re.findall("Assistant:|reply only|Whoever|Speedy Taxis", "\n".join(sent.chat(3)))
    expect("the strangers' words that the model is sent", [], orders)
