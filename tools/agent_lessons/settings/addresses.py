"""Turns a URL, as people paste it, into the form that each library expects."""

import ipaddress
import re
from urllib.parse import SplitResult, unquote, urlsplit

from agent_lessons.kit.errors import UsageError
from agent_lessons.text import keep_secret

_AZURE = r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com"
# Where OpenAI's API is, on the hosts that do not keep it at /v1.
_OPENAI_PATHS = {
    _AZURE: "/openai/v1",
    r"api\.groq\.com": "/openai/v1",
    r"generativelanguage\.googleapis\.com": "/v1beta/openai",
    r"openrouter\.ai": "/api/v1",
}


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def openai_url(name: str, value: str) -> str:
    """The openai SDK wants the part before /chat/completions, which usually ends in /v1."""
    if re.match(f"(?i)(https://)?{_AZURE}/", value):
        # Azure's portal shows a deployment's dated URL. The v1 API serves every deployment.
        value = re.sub(r"/openai/deployments/.*|\?api-version=[\w-]+$", "", value)
    url = _web_url(name, value)
    path = re.sub("/(chat/completions|completions|responses|models)$", "", url.path)
    known = (to for host, to in _OPENAI_PATHS.items() if re.fullmatch(host, url.hostname or ""))
    usual = next(known, "/v1")
    is_part_of_usual = path == "/v1" or usual.startswith(f"{path}/")
    return url._replace(path=usual if is_part_of_usual else path).geturl()


def root_url(name: str, value: str) -> str:
    """The anthropic SDK and Phoenix want the part before /v1."""
    url = _web_url(name, value)
    return url._replace(path=re.sub("/v1(/messages|/traces)?$", "", url.path)).geturl()


def traces_url(name: str, value: str) -> str:
    """A URL that is for traces alone is used as it is, unless it has no path at all."""
    url = _web_url(name, value)
    return url._replace(path=url.path or "/v1/traces").geturl()


def database_url(name: str, value: str) -> str:
    """SQLAlchemy wants the driver's name in the scheme, and refuses postgres://."""
    scheme, _, rest = value.partition("://")
    if scheme == "sqlite" and rest.startswith("/") and rest[1:] not in ("", ":memory:"):
        return value
    if scheme.lower().split("+")[0] not in ("postgres", "postgresql"):
        raise UsageError(
            f"{name} must look like postgresql://user:password@host:5432/database "
            "or sqlite:///file.db. Correct it, or leave it blank."
        )
    login, _, place = rest.rpartition("@")
    port = re.match(r"(\[.*?\]|[^:/?]*)(?::([^/?]*))?", place)
    if "@" in login or "/" in login.partition(":")[0] or (port and not (port[2] or "0").isdigit()):
        raise UsageError(f"{name} has a wrong port, or an @ in its password. Write that @ as %40.")
    for password in (login.partition(":")[2], *re.findall("password=([^&]*)", place)):
        keep_secret(password)
        keep_secret(unquote(password))
    return f"postgresql+psycopg://{rest}"


def _web_url(name: str, value: str) -> SplitResult:
    wrong = UsageError(f"{name} is not a web address. Write it like http://localhost:8000.")
    try:
        url = urlsplit(value if "://" in value else f"//{value}")
        port = url.port
    except ValueError:
        raise wrong from None
    if url.username or url.password or url.query:
        raise UsageError(
            f"{name} has a login or a ?query in it. Remove that, and give a key in its own setting."
        )
    host = url.hostname or ""
    if url.scheme not in ("", "http", "https") or not re.fullmatch(r"[\w.:-]+", host):
        raise wrong
    if host in ("http", "https") or not value.isascii() or not value.isprintable() or " " in value:
        raise wrong
    # A bare host with a port is a server of one's own. A bare public name is a provider.
    own_server = (port and port != 443) or is_loopback(url.geturl())
    scheme = url.scheme or ("http" if own_server else "https")
    return url._replace(scheme=scheme, path=url.path.rstrip("/"), fragment="")
