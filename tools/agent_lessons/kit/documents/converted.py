"""HTML, Word, reStructuredText and PDF as Markdown. Each library loads when a file needs it."""

import logging
from pathlib import Path
import re
from typing import Any
import unicodedata
import zipfile

from ..files import LARGEST, FileError, check_size, read_text

Reading = tuple[str, list[str]]  # the text, and whatever else a reader sees, which it lacks

IN_HTML = {
    "pictures": r"(?i)<(img|svg)\b",
    "embedded pages": r"(?i)<(iframe|frame|object|embed)\b",
    "form fields": r"(?i)<input\b(?![^<>]*\b(?:submit|button|hidden)\b)[^<>]*\bvalue=",
}
IN_WORD = {  # found in the names of the file's parts, or in mammoth's messages
    "headers or footers": r"word/(header|footer)",
    "charts": r"word/(charts|diagrams)/",
    "equations": r"ignored: .*oMath",
    "fields": r"ignored: w:fldSimple",
    "other text": r"ignored: w:(altChunk|ruby|dir|bdo|subDoc)",
}


def html(file: Path) -> Reading:
    return _from_html(read_text(file))


def word(file: Path) -> Reading:
    import mammoth

    with zipfile.ZipFile(file) as archive:
        check_size(file.name, sum(part.file_size for part in archive.infolist()))  # once unpacked
        clues = archive.namelist()
    styles = "p.Title => h1:fresh\ncomment-reference => sup"
    with file.open("rb") as opened:
        no_image = mammoth.images.img_element(lambda image: {"src": ""})
        page = mammoth.convert_to_html(opened, style_map=styles, convert_image=no_image)
    text, lacks = _from_html(page.value)
    return text, lacks + _found(IN_WORD, "\n".join(clues + [m.message for m in page.messages]))


def restructured(file: Path) -> Reading:
    """A directive that only Sphinx knows is kept as it was written. No other file is included."""
    from docutils.core import publish_parts

    options: dict[str, object] = {"file_insertion_enabled": False, "raw_enabled": False}
    options |= {"halt_level": 5, "warning_stream": False, "line_length_limit": LARGEST}
    options |= {"syntax_highlight": "none", "_disable_config": True}
    page = publish_parts(read_text(file), writer="html5", settings_overrides=options)
    return _from_html(page["html_body"])


def _from_html(page: str) -> Reading:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        preprocessing=PreprocessingOptions(enabled=False),  # it would drop forms and sidebars
        hidden_content="reachable",  # such as the text of another tab
        exclude_selectors=["nav", ".headerlink", ".system-message > p", ".system-messages"],
        strip_tags=["a", "b", "strong", "i", "em"],  # but not their words
        skip_images=True,
        compact_tables=True,
        extract_metadata=False,
        sup_symbol="^",
    )
    result = convert(page, options)
    return result.content or "", _found(IN_HTML, page) + [w.message for w in result.warnings]


def _found(patterns: dict[str, str], text: str) -> list[str]:
    return [what for what, pattern in patterns.items() if re.search(pattern, text)]


def pdf(file: Path) -> Reading:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it warns of each flaw that it mends
    pages, blank, size, has_pictures = [], [], 0, False
    for number, page in enumerate(PdfReader(file).pages, 1):
        if (drawing := page.get_contents()) is not None:
            check_size(file.name, size := size + len(drawing.get_data()))  # once unpacked
        notes = filter(None, map(_typed, page.annotations or []))
        if text := "\n".join([page.extract_text(), *notes]).strip():
            # Indented, a line such as "# make install" is not taken for Markdown.
            text = re.sub(r"(?m)^ *(?=#|<|```|~~~|[-=]+ *$)", "    ", text)
            pages.append(f"# Page {number}\n\n{text}")
            has_pictures = has_pictures or bool(page.images)
        else:
            blank.append(str(number))
    if not pages:
        raise FileError(file.name, "has no text. A scan needs OCR first")
    lacks = [f"page {', '.join(blank)} (blank, or a scan that needs OCR)"] if blank else []
    return _untypeset("\n\n".join(pages)), lacks + (["pictures"] if has_pictures else [])


def _typed(annotation: Any) -> str:
    """A filled-in form's answers, and notes, lie on top of the page's own text."""
    if not hasattr(note := annotation.get_object(), "get"):  # it may be null
        return ""
    if note.get("/Subtype") == "/Widget" and (value := note.get_inherited("/V")):
        return f"{note.get_inherited('/T', '')}: {value}"
    return str(note["/Contents"]) if "/Contents" in note else ""


def _untypeset(text: str) -> str:
    """Undo ligatures, rows of dots, and the hyphen that breaks a word in two."""
    text = re.sub("[\ufb00-\ufb06]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = re.sub(r"(?: ?\.){6,}", " … ", re.sub("\xad\n?", "", text))
    hyphenated = set(re.findall(r"\b\w+-\w+", text))  # "apt-get" keeps its hyphen

    def joined(found: re.Match[str]) -> str:
        whole = f"{found[1]}-{found[2]}"
        return whole if whole in hyphenated or not found[2].islower() else found[1] + found[2]

    return re.sub(r"\b([^\W\d]+)[-\u2010] ?\n([^\W\d]+)", joined, text)
