"""Lesson 07: a typed record instead of prose.

When code reads the reply, ask for JSON that fits a schema, and validate it. This job is stateless
on purpose. No line needs another, so nothing is replayed, and many lines can go at once.

Run
    uv run 07-structured-output.py
    uv run 07-structured-output.py < requests.txt        (one a line, four at a time)

Try
    > Two of us want to go to Porto on Friday.
    > I need a ticket to Faro, just for me.
    > What a lovely morning!

Observe in Phoenix
    - Each request is the system prompt and one line, with the schema among its parameters.
    - Piped lines overlap in time, yet their records are printed in order.
    - For a line that is no booking, the model's "kind" says so, and the record is null.
    - A reply that does not fit the schema is a failed trace.

Reset
    uv run tools/reset_data.py --lesson 07
"""

from typing import Literal

from agent_lessons import TurnFailed, client_limits, model_id, start
from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from pydantic import BaseModel, ConfigDict, Field, ValidationError

# The schema fixes the reply's shape. Not every server shows it to the model, so the prompt
# still says what each field means.
SYSTEM = """Read a customer's line to a railway, and reply with one line of JSON. Its kind is \
"travel" if they want to travel, and otherwise "other". For travel, give the booking: the city \
that they go to, the number of travellers, and the day (null if they give none). For example:
"A friend and I need to get to Nice" gives {"kind": "travel", "booking": {"city": "Nice", \
"travellers": 2, "day": null}}
"Is Nice pretty?" gives {"kind": "other", "booking": null}"""


class Booking(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a strict schema allows no other fields

    city: str
    travellers: int = Field(ge=1)
    day: str | None


class Reading(BaseModel):
    """A model has to fill in what it is given, so give it a way to say "no booking"."""

    model_config = ConfigDict(extra="forbid")

    kind: Literal["travel", "other"]  # fields are written in order, so it decides this first
    booking: Booking | None


def extract(client: OpenAI, line: str) -> str:
    schema = Reading.model_json_schema()
    response = client.chat.completions.create(
        model=model_id(),
        messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": line}],
        response_format={
            "type": "json_schema",
            "json_schema": {"name": "Reading", "schema": schema, "strict": True},
        },
    )
    reply = response.choices[0].message
    if reply.refusal:  # a refusal would not fit the schema, so it has a field of its own
        raise TurnFailed(f"The model refused: {reply.refusal}")
    try:  # a server may ignore the schema, and a reply may be cut short
        reading = Reading.model_validate_json(reply.content or "")
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(str(part) for part in problem["loc"]) or "the whole reply"
        raise TurnFailed(
            f"The reply is not a valid Booking ({field}: {problem['msg']}). Try again."
        ) from None
    if reading.kind == "other" or not reading.booking:
        return "null"
    return reading.booking.model_dump_json()


if __name__ == "__main__":
    with start(__file__) as lesson:
        OpenAIInstrumentor().instrument()
        client = OpenAI(**client_limits())
        lesson.chat(lambda line: extract(client, line), at_once=4)  # if the lines are piped in
