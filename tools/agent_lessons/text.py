"""Keeps text as text: fit to store, harmless to print, and free of keys."""

import re
import unicodedata

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SHORTEST_SECRET = 8
# "anything", "lm-studio" and "postgres" are keys that people use, and also words in a reply.
_ORDINARY_WORDS = re.compile("[A-Za-z][a-z_-]{0,18}")
_secrets: set[str] = set()


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which SQLite, PostgreSQL and OTLP each treat differently."""
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them instead of obeying them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def keep_secret(secret: str | None) -> None:
    """From now on, `redacted` hides this key or password."""
    if secret and len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)


def redacted(text: str, words_too: bool = False) -> str:
    """Hide the secrets. One that is an ordinary word stays, except in an error's message."""
    for secret in _hidden(words_too):
        text = text.replace(secret, "[hidden]")
    return text


def _hidden(words_too: bool) -> list[str]:
    chosen = (secret for secret in _secrets if words_too or not _ORDINARY_WORDS.fullmatch(secret))
    return sorted(chosen, key=len, reverse=True)


def folded(text: str) -> str:
    """For comparing: no case, and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def one_line(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
