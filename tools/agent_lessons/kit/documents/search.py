"""Ranks a folder's passages for a query: by keywords, by vectors, or by both."""

from .folder import Documents
from .keywords import Keywords
from .passages import cut

GOOD_ENOUGH = 0.2  # how close a passage must be to the query: 0 is unrelated, 1 is the same


class Index:
    def __init__(self, documents: Documents) -> None:
        self.documents = documents
        self.passages: list[str] = []

    def refresh(self) -> None:
        """Follow the folder. Only what has changed is cut and embedded again."""
        passages = self.documents.cut_all(cut)
        if passages != self.passages:
            self.vectors = self.documents.embed_all(passages)  # a row of numbers for each passage
            self.keywords = Keywords(passages)
            self.passages = passages

    def by_keywords(self, query: str) -> list[str]:
        return [self.passages[n] for n in self.keywords.ranking(query)]

    def by_vectors(self, query: str) -> list[str]:
        closeness = self.vectors @ self.documents.embed(query)
        return [self.passages[n] for n in (-closeness).argsort(kind="stable")]

    def by_both(self, query: str) -> list[str]:
        """Nothing, if no passage is close. A reranker's scores give an order, but no such bar."""
        found = self.search(query)
        is_any_close = any(closeness >= GOOD_ENOUGH for _, closeness in found)
        return [passage for passage, _ in found] if is_any_close else []

    def search(self, query: str) -> list[tuple[str, float]]:
        """Every passage, the best first, with its closeness to the query."""
        vector = self.documents.embed(query)
        closeness = (self.vectors @ vector).tolist()
        by_vector = sorted(range(len(closeness)), key=lambda n: -closeness[n])
        by_keyword = self.keywords.ranking(query)
        # The two kinds of score cannot be added, but ranks can: a high one earns more points.
        points = dict.fromkeys(by_vector, 0.0)
        for ranking in (by_keyword, by_vector):
            for rank, n in enumerate(ranking, 1):
                points[n] += 1 / (10 + rank)
        # One row hardly shows in a whole table's vector, so try the best match line by line.
        if by_keyword and closeness[by_keyword[0]] < GOOD_ENOUGH:
            lines = filter(str.strip, self.passages[by_keyword[0]].splitlines())
            scores = (float(self.documents.embed(line) @ vector) for line in lines)
            closeness[by_keyword[0]] = max(scores)
        return [(self.passages[n], closeness[n]) for n in sorted(points, key=lambda n: -points[n])]


def source_of(passage: str) -> str:
    return passage.partition("\n")[0]


def tagged(passage: str) -> str:
    """Tags mark a passage as data. A document must not be able to close its own tag."""
    escaped = passage.replace("</passage>", "&lt;/passage>")
    return f"<passage>\n{escaped}\n</passage>\n\n"
