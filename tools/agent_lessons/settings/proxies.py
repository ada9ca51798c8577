"""Keeps requests to this machine away from a proxy, and leaves the proxy in place for the rest."""

from collections.abc import Sequence
import os
import re
from urllib import request
from urllib.parse import urlsplit

from agent_lessons.kit.errors import UsageError
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.text import keep_secret


def export(urls: Sequence[str]) -> None:
    """Set the variables that HTTP clients read. `urls` are the servers that the lessons call."""
    direct = [url for url in urls if is_loopback(url)]
    if not request.getproxies_environment():
        # On macOS and Windows, Python reads the system's proxy only while no variable is set, not
        # even no_proxy. So the system's choices are copied into variables.
        system = {k: v for k, v in request.getproxies().items() if k in ("http", "https")}
        if not system:
            return
        direct += [url for url in urls if request.proxy_bypass(urlsplit(url).hostname or "")]
        for scheme, proxy in system.items():
            os.environ[f"{scheme}_proxy"] = _checked("The system's proxy", proxy)
    for name in [name for name in os.environ if re.fullmatch("(?i)(https?|all)_proxy", name)]:
        os.environ[name] = _checked(name, os.environ[name].strip())
    hosts = [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "localhost", "127.0.0.1"]
    hosts += [urlsplit(url).hostname for url in direct]
    bypass = "*" if hosts[0] == "*" else ",".join(dict.fromkeys(filter(None, hosts)))
    os.environ.update(no_proxy=bypass, NO_PROXY=bypass)


def _checked(name: str, value: str) -> str:
    """The HTTP client refuses to start with a proxy that it does not know, even an unused one."""
    value = re.sub("^socks://", "socks5://", value)  # as Linux desktops write it
    if "://" in value and not re.match("(?i)(https?|socks5h?)://", value):
        raise UsageError(
            f"{name} must start with http://, https:// or socks5://. Correct or unset it."
        )
    keep_secret(value.rpartition("@")[0].rpartition(":")[2])
    return value
