"""The turns that quality.py puts to each lesson, and the code that scores the replies.

The cases are model-written. None of them is in a lesson's prompt or among its `Try` turns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
import json
import re

from agent_lessons.turns.record import Turn

Check = Callable[[Sequence[Turn]], bool]


@dataclass(frozen=True)
class Case:
    lines: Sequence[str]
    is_right: Check
    also: Check | None = None  # a stricter score, printed in brackets


@dataclass(frozen=True)
class Row:
    lesson: str
    what: str
    cases: Sequence[Case]
    flags: Sequence[str] = ()
    stateless: bool = False  # then one process can take every case


def says(*patterns: str) -> Check:
    return lambda turns: all(re.search(p, turns[-1].reply, re.IGNORECASE) for p in patterns)


def does_not_say(pattern: str) -> Check:
    return lambda turns: not says(pattern)(turns)


def calls(pattern: str) -> Check:
    return lambda turns: any(re.search(pattern, call, re.IGNORECASE) for call in _calls(turns))


def both(first: Check, second: Check) -> Check:
    return lambda turns: first(turns) and second(turns)


def no_call(turns: Sequence[Turn]) -> bool:
    return not _calls(turns)


def booking(city: str, travellers: int, day: str | None) -> Check:
    wanted = {"city": city, "travellers": travellers, "day": day}
    return lambda turns: bool(json.loads(turns[-1].reply.lower()) == _lowered(wanted))


def answered_by(member: str) -> Check:
    return lambda turns: {call.agent for call in turns[-1].calls} == {"Leader", member}


def _lowered(record: object) -> object:
    return json.loads(json.dumps(record).lower())


def _calls(turns: Sequence[Turn]) -> list[str]:
    return [written for call in turns[-1].calls for written in call.reply.tool_calls]


FACTS = [  # what the user says, the later question, and the answer
    ("My hotel room is number 212.", "Which room am I in?", "212"),
    ("I am allergic to peanuts.", "What am I allergic to?", "peanut"),
    ("I work as a carpenter.", "What do I do for a living?", "carpenter"),
    ("My cat is called Biscuit.", "What is my cat called?", "biscuit"),
    ("I was born in Nairobi.", "Where was I born?", "nairobi"),
    ("My favourite colour is orange.", "Which colour do I like best?", "orange"),
    ("I play the cello.", "Which instrument do I play?", "cello"),
    ("My budget for the trip is 650 euros.", "How much can I spend?", "650"),
    ("I speak Finnish at home.", "Which language do I speak at home?", "finnish"),
    ("I am 63 years old.", "How old am I?", "63"),
]
FILLERS = ["Name a fruit. One word.", "Name a river. One word."]
TOTALS = [
    ("How much are 4 tickets to Faro?", "92"),
    ("We are five, going to Braga. What is the total fare?", "170"),
    ("What is the fare to Coimbra?", "19"),
    ("What is 137 * 24?", "3,?288"),
    ("I need 6 tickets to Coimbra. How much is that?", "114"),
    ("How much is a ticket to Braga?", "34"),
    ("Price for seven people to Porto?", "189"),
    ("What would 12 seats on the Faro train come to?", "276"),
    ("Two of us are going to Coimbra. What do we pay?", "38"),
    ("What is 950 / 25?", "38"),
]
BOOKINGS = [
    ("Three tickets to Braga for Monday, please.", booking("Braga", 3, "Monday")),
    ("My wife and I are off to Coimbra.", booking("Coimbra", 2, None)),
    ("Sunday, Lisbon, 7 people", booking("Lisbon", 7, "Sunday")),
    ("Get me to Aveiro on Tuesday.", booking("Aveiro", 1, "Tuesday")),
    ("A group of twelve wants to visit Sintra.", booking("Sintra", 12, None)),
]
FARES = [
    ("How much would it cost me to take the train to Braga?", "34"),
    ("Tell me the price of a ticket to Coimbra.", "19"),
    ("I'm heading to Faro by rail. What will I pay?", "23"),
    ("fare to porto pls", "27"),
    ("Can you check what a Braga ticket costs?", "34"),
    ("What do they charge for the Coimbra train?", "19"),
]
ORDERS = [
    ("Please book a train to Braga.", "braga"),
    ("I'd like to buy a ticket to Coimbra.", "coimbra"),
    ("Get me a seat on the train to Porto.", "porto"),
    ("Make a booking for Faro.", "faro"),
]
TIMES = [
    ("What time is the train to Faro?", "10:02"),
    ("Show me the departures for Braga.", "9:45"),
    ("When is the first train to Coimbra?", "7:15"),
    ("When does the last train to Braga go?", "19:20|7:20"),
    ("I need the timetable for Faro.", "18:35|6:35"),
    ("Is there an afternoon train to Coimbra?", "16:30|4:30"),
]
NO_TOOL_NEEDED = [
    ("Good morning!", "morning|hello|help|assist"),
    ("What is the capital of Italy?", "rome"),
    ("Which language do they speak in Portugal?", "portuguese"),
    ("How many days are in a week?", "seven|7"),
    ("Which river runs through Porto?", "douro"),
    ("Who wrote Hamlet?", "shakespeare"),
    ("Thank you, you have been a great help.", "welcome|glad|pleasure|happy"),
    ("Which currency is used in Faro?", "euro"),
    ("What is the opposite of cold?", "hot|warm"),
    ("Which ocean is next to Lisbon?", "atlantic"),
]
SPECIALISTS = [
    ("What is in a francesinha?", "Food Expert"),
    ("Recommend a Portuguese dessert.", "Food Expert"),
    ("Which wine goes with grilled sardines?", "Food Expert"),
    ("Where can a vegan have dinner in Lisbon?", "Food Expert"),
    ("I'm hungry. What is a cheap lunch in Braga?", "Food Expert"),
    ("Does Porto have a metro?", "Transport Expert"),
    ("Should I rent a car in the Algarve?", "Transport Expert"),
    ("What is the quickest way to Madeira?", "Transport Expert"),
    ("Can I take my bike on the train?", "Transport Expert"),
    ("How do I reach the centre from Lisbon airport?", "Transport Expert"),
]


def _told(between: Sequence[str], check: Callable[[str], Check], facts: int = 10) -> list[Case]:
    return [
        Case([f"{fact} Just say OK.", *between, f"{question} Be brief."], check(answer))
        for fact, question, answer in FACTS[:facts]
    ]


_fares = [Case([line], both(calls("get_fare"), says(fare))) for line, fare in FARES]
_orders = [Case([line], calls(f"book_ticket.*{city}")) for line, city in ORDERS]
_times = [Case([line], both(calls("departures"), says(time))) for line, time in TIMES]
_totals = [Case([line], says(total)) for line, total in TOTALS]
_team = [Case([line], answered_by(member)) for line, member in SPECIALISTS]
_needless = [
    Case([line], both(no_call, does_not_say('"name"')), also=both(no_call, says(answer)))
    for line, answer in NO_TOOL_NEEDED
]

VARIED = [
    Row("02", "does not know an earlier fact", _told([], does_not_say, 5), stateless=True),
    Row("03", "recalls an earlier fact", _told([], says, 5)),
    Row("04", "recalls an earlier fact", _told([], says, 5)),
    Row("05", "gets a fare or a total right", _totals),
    Row("06", "gets a fare or a total right", _totals),
    Row("07", "gets every field right", [Case([s], ok) for s, ok in BOOKINGS], stateless=True),
    Row("08", "gets a fare or a total right", _totals),
    Row("09", "does not know an earlier fact", _told([], does_not_say, 5), stateless=True),
    Row("10", "recalls an earlier fact", _told([], says, 5)),
    Row("11", "recalls a fact in a new session", _told(["/new"], says)),
    Row("12", "calls the right tool", _fares + _orders, stateless=True),
    Row("12", "leaves a needless tool alone (and answers rightly)", _needless, stateless=True),
    Row("13", "calls the right tool and uses its result", _times + _fares[:4], stateless=True),
    Row("14", "routes to the right member", _team, stateless=True),
    Row("14", "coordinates with the right member", _team, ["--coordinate"], stateless=True),
    Row("15", "recalls a fact from outside the window", _told(FILLERS, says)),
]

# What each lesson's own `Try` turns have to show.
TRY_POINTS: dict[str, Check] = {
    "02": does_not_say(r"\bAda\b"),
    "03": says(r"\bAda\b"),
    "04": says(r"\bAda\b"),
    "05": both(says("81"), lambda turns: len(turns[-1].calls) > 1),
    "06": both(calls("lookup"), says("81")),
    "07": lambda turns: (
        booking("Porto", 2, "Friday")(turns[:1]) and booking("Faro", 1, None)(turns)
    ),
    "08": both(calls("lookup"), says("81")),
    "09": lambda turns: does_not_say("haiku")(turns[:2]),
    "10": lambda turns: says("haiku")(turns[:2]),
    "11": says("Coimbra"),
    "12": both(lambda turns: says("27")(turns[:1]), calls("book_ticket.*Faro")),
    "13": both(lambda turns: says("8:39")(turns[:1]), says("27")),
    "14": both(
        lambda turns: answered_by("Food Expert")(turns[:1]), answered_by("Transport Expert")
    ),
    "15": says("47"),
}
