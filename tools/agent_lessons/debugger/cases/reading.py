"""Whether a reply says something, as a person would read it."""

from decimal import Decimal
import re
import unicodedata

_MARKDOWN = re.compile(r"(?<![\d*])\*+|\*+(?![\d*])|`|(?<!\w)_+|_+(?!\w)")
# Variation selectors, the vowel points of Hebrew and Arabic, and the dot that İ leaves on an i.
_OPTIONAL = re.compile("[\ufe00-\ufe0f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]|(?<=i)\u0307")
_PLAINER = {
    **dict.fromkeys("\u2018\u2019\u201a\u2039\u203a\u02bc\u2032", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d", '"'),
    **{"\u2212": "-", "\u2044": "/", "\u066b": ".", "\u066c": ",", "\0": ""},
    **dict.fromkeys(map(chr, range(0x2500, 0x2580)), " "),  # the frame that a script may draw
}
_NUMBER = re.compile(
    r"""
    (?P<sign> (?<![^\s(=:]) - )?
    (?: (?P<time> \d{1,2} (?: :\d\d )+ )
      | (?P<grouped> [1-9]\d{0,2} (?: ,\d\d )* (?P<mark> [,.'\ ] ) \d{3} (?: (?P=mark) \d{3} )* )
        (?: (?!(?P=mark)) [.,] (?P<cents> \d+ ) )?
      | (?P<decimal> (?<!\d[.,]) \d+ [.,] \d+ (?![.,]\d) | (?<![\w.]) \. \d+ )
      | \d+
    ) (?!\d) (?P<power> \^ [\d/]+ )?
    """,
    re.VERBOSE,
)
_A_NUMBER = "\0"  # stands in the text for each number
# These write no space between words, or join "the" and "in" to the next one.
_RUN_TOGETHER = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "ARABIC", "HEBREW")


def says(reply: str, wanted: str) -> bool:
    """A number counts whole and by its value, and a word from its start."""
    keeps_markdown = "*" in wanted or bool(_MARKDOWN.search(wanted))
    text, numbers = _read(reply, keeps_markdown)
    phrase, its_numbers = _read(wanted, keeps_markdown)
    if not phrase:  # it is nothing but invisible characters
        return wanted in reply
    for found in re.finditer(f"(?={re.escape(phrase)})", text):
        start = found.start()
        if start and _is_one_word(text[start - 1], phrase[0]):
            continue
        first = text.count(_A_NUMBER, 0, start)
        if all(numbers[first + place] & values for place, values in enumerate(its_numbers)):
            return True
    return False


def _read(text: str, keeps_markdown: bool) -> tuple[str, list[set[object]]]:
    """The text without its typography or its numbers, and what each number may stand for."""
    # Or 10² would become 102, and 3½ would become 31/2.
    text = re.sub("(?<=\\d)(?=[¹²³\u2070-\u2079¼-¾\u2150-\u215e])", "^", text)
    text = "".join(map(_plain, unicodedata.normalize("NFKC", text).casefold()))
    text = _OPTIONAL.sub("", text if keeps_markdown else _MARKDOWN.sub("", text))
    numbers = [_values(number) for number in _NUMBER.finditer(text)]
    joined = ""
    for word in _NUMBER.sub(_A_NUMBER, text).split():  # "34 €" is "34€"
        joined += f" {word}" if joined and _is_one_word(joined[-1], word[0]) else word
    return joined, numbers


def _plain(character: str) -> str:
    match unicodedata.category(character):
        case "Nd":
            return str(unicodedata.digit(character))
        case "Pd":
            return "-"
        case "Cf":
            return ""
    return _PLAINER.get(character, character)


def _values(number: re.Match[str]) -> set[object]:
    """Usually one. 1.200 is twelve hundred in Lisbon, and a little over one in London."""
    if number["power"]:
        return {number[0]}
    if number["time"]:
        hour, *rest = map(int, number["time"].split(":"))
        return {(hour, *[*rest, 0][:2])} if any(rest) else {hour}
    if not number["grouped"]:
        return {Decimal(number[0].replace(",", "."))}
    whole = re.sub(r"\D", "", number["grouped"])
    values: set[object] = {Decimal(f"{number['sign'] or ''}{whole}.{number['cents'] or 0}")}
    if re.fullmatch(r"-?\d+\.\d+", number[0]):
        values.add(Decimal(number[0]))
    return values


def _is_one_word(left: str, right: str) -> bool:
    """Whether these two would be read as parts of one word, with no space between them."""
    return _is_letter(left) and (right == _A_NUMBER or _is_letter(right))


def _is_letter(character: str) -> bool:
    """Of a script that puts a space before each word."""
    return (
        unicodedata.category(character)[0] in "LM"
        and unicodedata.east_asian_width(character) != "W"
        and not unicodedata.name(character, "").startswith(_RUN_TOGETHER)
    )
