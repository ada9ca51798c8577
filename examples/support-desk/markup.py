"""Markdown as HTML, in which only a real citation is a link."""

import re

from markdown_it import MarkdownIt
from markupsafe import Markup

from help_pages import anchor_of

# Models write [words], [words](address) and 【words】, and sometimes a bare address.
CITATION = re.compile(r"[\[【](?P<words>[^\[\]【】\n]+)[\]】](\([^()\[\s]*\))?|/help#[\w-]+")


class Markdown(MarkdownIt):
    """Any other link or picture that a model writes could carry the conversation to a stranger."""

    def __init__(self, links: list[str]) -> None:
        super().__init__("js-default")
        self.disable("image")
        self.links = [self.normalizeLink(link) for link in links]

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url in self.links


def markdown(text: str, sources: dict[str, str]) -> Markup:
    """`sources` has the title and the link of each section that a search really returned."""

    def as_link(citation: re.Match[str]) -> str:
        title = cited(citation[0], list(sources))
        if not title:
            return citation[0]
        words = title if "/help#" in (citation["words"] or citation[0]) else citation["words"]
        return f"[{words}]({sources[title]})"

    return Markup(Markdown(list(sources.values())).render(CITATION.sub(as_link, text)))


def cited(citation: str, titles: list[str]) -> str | None:
    """Whatever its case and punctuation, a citation has a whole title, or is a part of one."""
    written = f"-{anchor_of(citation)}-"
    whole = [title for title in titles if f"-{anchor_of(title)}-" in written]
    partly = [title for title in titles if written in f"-{anchor_of(title)}-"]
    return max(whole, key=len) if whole else next(iter(partly), None)
