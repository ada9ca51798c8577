"""Sign-in by a link with a random token. In a real shop, `name_of` asks your own login instead."""

import hashlib
import secrets
import time

from sqlalchemy import delete

from tables import Login, Session

SECONDS = 12 * 3600


def new_token(name: str, role: str) -> str:
    token, expires_at = secrets.token_urlsafe(24), time.time() + SECONDS
    with Session.begin() as session:
        session.add(Login(token_hash=hashed(token), name=name, role=role, expires_at=expires_at))
    return token


def name_of(token: str, role: str) -> str | None:
    with Session() as session:
        login = session.get(Login, hashed(token))
    if login and login.role == role and login.expires_at > time.time():
        return login.name
    return None


def revoke(token: str) -> None:
    with Session.begin() as session:
        session.execute(delete(Login).filter_by(token_hash=hashed(token)))


def hashed(token: str) -> str:
    """Whoever reads the database learns no token."""
    return hashlib.sha256(token.encode()).hexdigest()
