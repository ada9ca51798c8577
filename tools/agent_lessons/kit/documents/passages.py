"""Cuts Markdown into passages that make sense alone. The first line of each is its source."""

from collections.abc import Iterator
from dataclasses import dataclass
import re
from textwrap import indent

from markdown_it import MarkdownIt

LONGEST = 250  # tokens in a passage: the embedding model was made for 256
SHORTEST = 60  # characters: a paragraph with fewer is too short to be a passage by itself
TOKEN = re.compile(r"[A-Za-z]{1,7}|\d{1,3}|\S| {20}")
AFTER_SENTENCE = r"(?<=[.!?]\s)|(?<=。)"
BREAKS = [r"\n\n", AFTER_SENTENCE, r"\n", r" "]  # where to break a long text, best first
UNSEEN = r"(?s)\A\s*<!--(?:(?!<!--).)*?-->|<a (name|id)=[^<>]*></a>"  # comments and anchors
# The line under a table's header. The parser's own rule for tables takes a kilobyte for each cell.
DASHES = re.compile(r"(?=.*\|)(?=.*-)[-|:> ]+")
BLOCKS = ("heading_open", "paragraph_open", "html_block", "fence", "code_block")

markdown = MarkdownIt("commonmark").disable("inline")


@dataclass
class Block:
    text: str
    introduction: str = ""  # what it makes no sense without
    is_paragraph: bool = False  # one that stands by itself, and not in a list


def count_tokens(text: str) -> int:
    """An estimate, so that the passages are the same whichever server embeds them."""
    return len(TOKEN.findall(text))


def cut(name: str, text: str) -> Iterator[str]:
    found = sections(name, text)
    is_flat = len(found) == 1  # with no sections, a new paragraph is the only sign of a new subject
    for source, blocks in found.items():
        yield from fill(source, blocks, is_flat)


def sections(name: str, text: str) -> dict[str, list[Block]]:
    """A file's blocks, under sources such as "trains.md > Fares > Children"."""

    def seen(markup: str) -> str:
        is_markdown = name.lower().endswith((".md", ".markdown", ".mdx"))
        return (re.sub(UNSEEN, "", markup) if is_markdown else markup).rstrip()

    lines, tokens = text.split("\n"), markdown.parse(text)
    titles = {0: name}  # the headings that we are under, by their level
    source, sentence, done = name, "", 0  # the last sentence so far, and the lines that are done
    found: dict[str, list[Block]] = {source: []}
    for n, token in enumerate(tokens):
        if token.type not in BLOCKS or not token.map:
            continue
        first, last = token.map
        found[source] += _passed_over(lines[done:first])
        done = last
        if token.type == "heading_open":
            level = int(token.tag[1])  # "h2" is level 2
            titles = {above: titles[above] for above in titles if above < level}
            if found.get(parent := " > ".join(titles.values())) == []:
                del found[parent]  # it has no text of its own, and this section will name it
            titles[level] = " ".join(seen(tokens[n + 1].content).split())
            source, sentence = " > ".join(titles.values()), ""
            found.setdefault(source, [])
        elif token.type in ("fence", "code_block"):
            caption = f"{token.info}\n" if " " in token.info.strip() else ""  # not just a language
            found[source].append(Block(indent(caption + token.content, "    "), sentence))
        elif dashes := next((i for i in range(first + 1, last) if DASHES.fullmatch(lines[i])), 0):
            header, _, *rows = (" ".join(line.split()) for line in lines[dashes - 1 : last])
            found[source] += _passed_over(lines[first : dashes - 1])
            found[source] += [Block(header), *(Block(row, introduction=header) for row in rows)]
        elif paragraph := seen("\n".join(lines[first:last])):
            found[source].append(Block(paragraph, is_paragraph=token.level == 0))
            sentence = re.split(AFTER_SENTENCE, paragraph.rstrip("。"))[-1]
    found[source] += _passed_over(lines[done:])
    return found


def _passed_over(lines: list[str]) -> list[Block]:
    """The parser makes no block of some lines, such as `[portal]: https://…`. None is lost."""
    return [Block(line) for line in lines if re.search(r"[^\W_]", line)]


def fill(source: str, blocks: list[Block], is_flat: bool) -> Iterator[str]:
    """Put one section's blocks into passages."""
    label, *rest = split(source, LONGEST // 3)
    room = LONGEST - count_tokens(label)
    body, used = "", 0
    for block in [Block(text) for text in rest] + blocks:  # a very long heading goes on as text
        if is_flat and block.is_paragraph and len(body) >= SHORTEST:
            yield label + body
            body, used = "", 0
        introduction = split(block.introduction, LONGEST // 2)[0]
        for piece in split(block.text, room - count_tokens(introduction)):
            if used + count_tokens(piece) > room:
                yield label + body
                # Code takes the sentence before it to the next passage, and a row its header.
                body = f"\n{introduction}" if introduction else ""
                used = count_tokens(introduction)
            body += f"\n{piece.rstrip()}"
            used += count_tokens(piece)
    yield label + body


def split(text: str, room: int) -> list[str]:
    """Break a text near its middle, again and again, until each piece fits in `room` tokens."""
    if len(text) < 20 * LONGEST and count_tokens(text) <= room:
        return [text]
    middle = len(text) // 2
    for pattern in BREAKS:
        if places := [match.end() for match in re.finditer(pattern, text.rstrip()[:-1])]:
            middle = min(places, key=lambda place: abs(place - len(text) // 2))
            break
    return split(text[:middle], room) + split(text[middle:], room)
