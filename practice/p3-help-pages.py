"""Project 3: retrieval with a guard.

Write an agent that answers from a railway's help pages, and only from them. Keywords are enough
for the search. Lessons 17 and 18 have the ideas, and you may use Agno or the openai library.

1. A passage is one paragraph of a page. Each request has the question's best two at most.
2. The best passages share the most words with the question. Capital letters, punctuation and the
   words in COMMON do not count. A passage that shares no word is not sent.
3. Each passage goes with its page's name in brackets, as in [bikes.md]. Passages travel in the
   user's message, beside the question. The system prompt is the same in every request.
4. If there is no passage to send, do not ask the model. Reply "I found nothing about that."
5. The system prompt tells the model to cite its page in brackets.
6. Guard the reply. It must cite at least one page in brackets, and only pages that were sent for
   this question. If it does not, reply "I have no source for that."

Try
    > Can I take a dog?
"""

from agent_lessons import start
from openinference.instrumentation.openai import OpenAIInstrumentor

COMMON = {"a", "and", "can", "do", "for", "how", "i", "in", "is", "my", "of", "on", "the", "to"}
PAGES = {
    "bikes.md": """A folding bike travels free on every train.

A full-size bike needs a reservation, which costs 5 euros.""",
    "pets.md": """A small pet travels free in a carrier.

A large dog needs a muzzle and a half-price ticket.""",
    "refunds.md": """Refunds are paid within ten days.

Cancel a ticket a day ahead, and the whole price is paid back.

A lost ticket cannot be replaced.""",
}


def answer(question: str) -> str:
    return "Write me."


with start(__file__) as lesson:
    OpenAIInstrumentor().instrument()  # or AgnoInstrumentor, if you use Agno
    lesson.chat(answer)
