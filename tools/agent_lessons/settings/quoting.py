"""Writes a value so that PowerShell, or a reader of .env, takes it as text."""

import re


def for_powershell(text: str) -> str:
    """PowerShell takes the curly single quotes for straight ones."""
    return "'" + re.sub("['\u2018-\u201b]", lambda quote: quote[0] * 2, text) + "'"


def for_dotenv(text: str) -> str:
    """Bare where that is safe, because `docker --env-file` would keep the quotes."""
    if re.fullmatch(r"[\w@%+=:,./*-]+", text, re.ASCII):
        return text
    escaped = re.sub(r"['\\]", r"\\\g<0>", text)
    # python-dotenv expands ${NAME} even in single quotes. A default is not expanded again.
    return "'" + escaped.replace("${", "${:-$}{") + "'"
