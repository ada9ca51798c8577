"""Draws Mermaid diagrams when the site is built, so that a page needs no library for them."""

from hashlib import sha256
import html
from importlib.metadata import version
import re

import platformdirs

KEPT = platformdirs.user_cache_path("agent-lessons", appauthor=False) / "diagrams"
LAYOUT = {
    "htmlLabels": False,  # the page's styles would reach into those, and push their words out
    "flowchart": {"nodeSpacing": 24, "rankSpacing": 28, "padding": 10, "wrappingWidth": 130},
    "sequence": {"mirrorActors": False, "actorMargin": 24, "width": 120, "height": 44},
}


def drawn(source: str) -> str:
    """It has no colours of its own: book.css gives it the page's."""
    name = "d" + sha256(f"{version('mermaidx')}{LAYOUT}{source}".encode()).hexdigest()[:12]
    if not (kept := KEPT / f"{name}.svg").exists():  # each takes about a second
        import mermaidx

        KEPT.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(".part")
        draft.write_text(mermaidx.render(source, config=LAYOUT).svg(), encoding="utf-8")
        draft.replace(kept)
    svg = re.sub(r"(?s)<style>.*?</style>", "", kept.read_text(encoding="utf-8"))
    svg = svg.replace("my-svg", name).replace("<svg ", '<svg aria-hidden="true" ', 1)
    # On a phone it shrinks to two thirds, and then scrolls.
    svg = re.sub(r"max-width: ([\d.]+)px;", r"\g<0> min-width: min(calc(\1px * 0.66), 640px);", svg)
    in_words = html.escape(" ".join(source.partition("\n")[2].split()))
    return (
        f'<div class="diagram" role="img" tabindex="0" aria-label="Diagram: {in_words}">{svg}</div>'
    )
