"""Providers all imitate OpenAI's API, and each in its own way. This makes them look alike.

Call `install()` once, before the first request. It works below the SDKs, so it serves Agno, openai,
anthropic and litellm alike. requests.py has each change to a request, and replies.py to a reply.
"""

from .replies import BadReply
from .transport import install

__all__ = ["BadReply", "install"]
