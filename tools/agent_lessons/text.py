"""Keeps text as text: fit to store, harmless to print, and free of keys."""

import re

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SHORTEST_SECRET = 8  # hiding a stand-in key such as "ollama" would mangle ordinary words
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


def redacted(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def one_line(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
