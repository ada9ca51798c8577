"""Lesson 07: a typed record instead of prose.

When code reads the reply, ask for JSON that fits a schema, and validate it. This job is stateless
on purpose. No line needs another, so nothing is replayed, and many lines can go at once.

Run
    uv run 07-structured-output.py
    uv run 07-structured-output.py < requests.txt        (one a line, four at a time)

Try
    > Two of us want to go to Porto on Friday.
    > I need a ticket to Faro, just for me.

Observe in Phoenix
    - Each request is the system prompt and one line, with the schema among its parameters.
    - Piped lines overlap in time, yet their records are printed in order.
    - A reply that does not fit the schema is a failed trace.

Reset
    uv run tools/reset_data.py --lesson 07
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from agent_lessons import TurnFailed, client_limits, model_id, start
from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from pydantic import BaseModel, ConfigDict, Field, ValidationError

# The schema fixes the reply's shape. Not every server shows it to the model, so the prompt
# still says what each field means.
SYSTEM = (
    "Turn the request into one line of JSON: the city, the number of travellers, "
    "and the day (null if none is given)."
)


class Booking(BaseModel):
    model_config = ConfigDict(extra="forbid")

    city: str
    travellers: int = Field(ge=1)
    day: str | None


def extract(client: OpenAI, line: str) -> str:
    schema = Booking.model_json_schema()
    response = client.chat.completions.create(
        model=model_id(),
        messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": line}],
        response_format={
            "type": "json_schema",
            "json_schema": {"name": "Booking", "schema": schema, "strict": True},
        },
    )
    try:  # a server may ignore the schema, and a reply may be cut short
        booking = Booking.model_validate_json(response.choices[0].message.content or "")
    except ValidationError as error:
        problems = "; ".join(" ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
        raise TurnFailed(f"The reply is not a valid Booking ({problems}). Try again.") from None
    return booking.model_dump_json()


if __name__ == "__main__":
    with start(__file__) as lesson:
        OpenAIInstrumentor().instrument()
        extractor = partial(extract, OpenAI(**client_limits()))
        if lesson.interactive:
            lesson.chat(extractor)
        else:
            with ThreadPoolExecutor(max_workers=4) as pool:
                # map() works on several lines at once, and gives their results back in order.
                for turn in pool.map(partial(lesson.ask, extractor), lesson.lines()):
                    lesson.show(turn)
