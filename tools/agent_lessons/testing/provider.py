"""Where one provider's server may differ from another's."""

from collections.abc import Iterable

from agent_lessons.testing.reply import Json, Reply


class Provider:
    """The plainest server of both APIs. The tests subclass it, to act as real providers do."""

    path = "/v1"  # what comes before /chat/completions

    def read(self, request: Json) -> Json | Reply:
        """The request as the model will see it, or a refusal, which leaves the script alone."""
        return request

    def error(self, status: int, words: str) -> object:
        return {"error": {"message": words}}

    def whole(self, completion: Json) -> Json:
        """A chat completion, as this provider writes it."""
        return completion

    def streamed(self, chunks: list[Json]) -> Iterable[Json | str]:
        """The same for a stream. A string is sent as a comment."""
        return chunks
