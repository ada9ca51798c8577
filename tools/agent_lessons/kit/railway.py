"""The API of lesson 28: a made-up railway's, on loopback. It knows nothing of any model.

GET /trains?to=CITY&page=N     a city's trains, three to a page
GET /trains/ID                 one train, with every seat on it
POST /bookings                 {"passenger", "train", "seats"}, with an Idempotency-Key
GET /bookings?passenger=NAME   that passenger's bookings
"""

import asyncio
from contextlib import closing
from dataclasses import asdict
from itertools import cycle
import math
from pathlib import Path
import secrets
import socket
import sqlite3
from threading import Thread
from typing import Annotated, Any

from fastapi import Body, FastAPI, Header, HTTPException, Query, Request
from fastapi.responses import JSONResponse
import uvicorn

from . import api
from .trains import ROUTES, Train, trains_to

PAGE = 3
SEATS = 360
CREATE = """CREATE TABLE IF NOT EXISTS bookings (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE, passenger TEXT, train TEXT, seats INTEGER)"""
# A key that has been seen before adds nothing, and the caller is sent the first booking again.
BOOK = "INSERT OR IGNORE INTO bookings VALUES (NULL, ?, ?, ?, ?)"
BOOKINGS = "SELECT id, train, seats FROM bookings"


def train_called(name: str) -> Train:
    for city in ROUTES:
        for train in trains_to(city):
            if train.id == name.upper():
                return train
    raise HTTPException(404, f"No train has the id {name}. List a city's trains for their ids.")


def application(key: str, file: Path, misbehaves: bool) -> FastAPI:
    app = FastAPI(openapi_url=None)
    moods = cycle(["busy", "slow", "well"] if misbehaves else ["well"])

    def sql(statement: str, *values: object) -> list[dict[str, Any]]:
        with closing(sqlite3.connect(file)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute(CREATE)
            return [dict(row) for row in db.execute(statement, values)]

    @app.middleware("http")
    async def gate(request: Request, handle: Any) -> Any:
        given = request.headers.get("Authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {key}".encode()):
            return JSONResponse({"detail": "Wrong key."}, 401)
        if (mood := next(moods)) == "busy":
            return JSONResponse({"detail": "Too many requests."}, 429, {"Retry-After": "1"})
        response = await handle(request)
        if mood == "slow":  # the work is done, but the caller gives up before it hears so
            await asyncio.sleep(api.TIMEOUT + 1)
        return response

    @app.get("/trains")
    def list_trains(to: str, page: Annotated[int, Query(ge=1)] = 1) -> Any:
        try:
            trains = trains_to(to)
        except LookupError as error:
            raise HTTPException(404, str(error)) from None
        pages = math.ceil(len(trains) / PAGE)
        return {"trains": trains[(page - 1) * PAGE : page * PAGE], "page": page, "pages": pages}

    @app.get("/trains/{name}")
    def show_train(name: str) -> Any:
        train = train_called(name)
        booked = sum(row["seats"] for row in sql(f"{BOOKINGS} WHERE train = ?", train.id))
        taken = 40 * train.platform + booked
        seats = [
            {"coach": n // 60 + 1, "seat": n % 60 + 1, "free": n >= taken} for n in range(SEATS)
        ]
        return asdict(train) | {"seats": seats}

    @app.post("/bookings")
    def book(
        passenger: Annotated[str, Body()],
        train: Annotated[str, Body()],
        seats: Annotated[int, Body(ge=1, le=20)],
        idempotency_key: Annotated[str, Header()],
    ) -> Any:
        sql(BOOK, idempotency_key, passenger, train_called(train).id, seats)
        return sql(f"{BOOKINGS} WHERE key = ?", idempotency_key)[0]

    @app.get("/bookings")
    def list_bookings(passenger: str) -> Any:
        return sql(f"{BOOKINGS} WHERE passenger = ?", passenger)

    return app


def serve(file: Path, misbehaves: bool = False) -> tuple[str, str]:
    """Returns its URL and its key. It keeps its bookings in the file, and ends with the program."""
    key, listening = secrets.token_hex(16), socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(application(key, file, misbehaves), log_config=None))
    Thread(target=server.run, args=[[listening]], daemon=True).start()
    return f"http://127.0.0.1:{listening.getsockname()[1]}", key
