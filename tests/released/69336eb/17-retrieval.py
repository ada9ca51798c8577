"""Lesson 17: search documents, and send the best passages.

A model cannot read your files, and they would not fit in a request. So we cut them into passages,
search those for each question, and put the best few in the system prompt. Keywords find exact
names. Vectors, which are close when two texts mean the same, find other wordings. We use both.

Run
    uv run 17-retrieval.py                     (on a few travel notes)
    uv run 17-retrieval.py --docs DIR          (on your own Markdown, text and PDF files)

Try
    > When is the last boat back from the island?
    > Where can I eat if I avoid meat?
    Then type /sent, /why muzzle and /why penguin.
    > Who wrote Hamlet?

Observe in Phoenix
    - The RETRIEVER span lists the passages that were sent, each with its score.
    - They are in the system message, and the rest of the folder is not.
    - When no passage is good enough, there is no LLM span: our code answers.

Reset
    uv run tools/reset_data.py --lesson 17
"""

from collections.abc import Iterator
from functools import lru_cache
import re
import sqlite3

from agent_lessons import OpenAIChat, model_id, show_step, start
from agno.agent import Agent
from openinference.instrumentation import OITracer, TraceConfig, get_retriever_attributes
from openinference.instrumentation.agno import AgnoInstrumentor
from opentelemetry import trace

MOST = 3  # passages in a request
GOOD_ENOUGH = 0.25  # how close a passage must be to the question: 0 is unrelated, 1 is the same
INSTRUCTIONS = """<passages>\n{passages}\n</passages>
Answer in one sentence, from the passages alone.
If they lack the answer, say: The notes do not say."""
tracer = OITracer(trace.get_tracer(__name__), TraceConfig())


def cut(text: str) -> Iterator[str]:
    """Each paragraph, in pieces of up to 600 characters that end where a sentence does."""
    text = re.sub(r"(?m)^#+ +(.*)\s+", r"\1: ", text)  # a heading belongs to what follows it
    for paragraph in re.split(r"\n\s*\n", text):
        yield from re.findall(r"\S.{0,599}(?:[.!?](?= )|$)|\S.{0,599}", " ".join(paragraph.split()))


@lru_cache(1)  # so the index is built again only when a document has changed
class Index:
    def __init__(self, documents: tuple[tuple[str, str], ...]) -> None:
        self.passages = [f"[{name}] {piece}" for name, text in documents for piece in cut(text)]
        self.vectors = folder.embed_all(self.passages)  # a row of numbers for each passage
        self.words = sqlite3.connect(":memory:")
        self.words.execute("CREATE VIRTUAL TABLE passages USING fts5(text, tokenize=porter)")
        rows = enumerate(self.passages)
        self.words.executemany("INSERT INTO passages (rowid, text) VALUES (?, ?)", rows)

    def by_keyword(self, question: str) -> list[int]:
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question)[:50]) or '""'
        matches = self.words.execute("SELECT rowid FROM passages(?) ORDER BY rank", [any_word])
        return [n for (n,) in matches]

    def search(self, question: str) -> list[tuple[str, float]]:
        """Every passage, the best first, with its closeness to the question."""
        closeness = (self.vectors @ folder.embed(question)).tolist()
        by_vector = sorted(range(len(closeness)), key=lambda n: -closeness[n])
        # The two kinds of score cannot be added, but ranks can: a high one earns more points.
        points = dict.fromkeys(by_vector, 0.0)
        for ranking in (self.by_keyword(question), by_vector):
            for rank, n in enumerate(ranking, 1):
                points[n] += 1 / (2 + rank)
        return [(self.passages[n], closeness[n]) for n in sorted(points, key=lambda n: -points[n])]


def reply(line: str) -> Iterator[object]:
    with tracer.start_as_current_span("search", openinference_span_kind="retriever") as span:
        ranked = Index(folder.read()).search(line)
        best = {passage: score for passage, score in ranked[:MOST] if score >= GOOD_ENOUGH}
        span.set_input(line)
        span.set_attributes(
            get_retriever_attributes(documents=[{"content": p, "score": best[p]} for p in best])
        )
    lesson.searched([passage for passage, _ in ranked])  # for /why
    if not best:  # given passages that do not help, a small model answers anyway
        yield "The notes do not say."
        return
    for passage, score in best.items():
        show_step("Passage", f"{score:.2f} {passage[:55]}…")
    yield from agent.run(line, stream=True, dependencies={"passages": "\n".join(best)})
    sources = dict.fromkeys(passage[1:].partition("] ")[0] for passage in best)
    yield f"\n\nSources: {', '.join(sources)}"


if __name__ == "__main__":
    with start(__file__, flags={"--docs DIR": "a folder of your own documents"}) as lesson:
        AgnoInstrumentor().instrument()
        agent = Agent(name="Reader", model=OpenAIChat(id=model_id()), instructions=INSTRUCTIONS)
        folder = lesson.documents(lesson.options.get("--docs"))
        Index(folder.read())  # now, so that the first question does not wait for it
        lesson.chat(reply)
