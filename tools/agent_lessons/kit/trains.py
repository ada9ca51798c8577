"""A made-up timetable of trains from Lisbon."""

from dataclasses import dataclass

ROUTES = {  # the first train's minute of the day, the minutes on the way, and the fare in euros
    "Braga": (6 * 60 + 45, 205, 34),
    "Coimbra": (7 * 60 + 15, 100, 19),
    "Faro": (6 * 60 + 2, 180, 23),
    "Porto": (6 * 60 + 39, 170, 27),
}
TRAINS_A_DAY = 9
MINUTES_APART = 90


@dataclass(frozen=True)
class Train:
    id: str
    to: str
    leaves: str
    arrives: str
    platform: int
    fare: int


def trains_to(city: str) -> list[Train]:
    city = city.strip().title()
    if city not in ROUTES:
        raise LookupError(f"No station is called {city}. Try one of: {', '.join(ROUTES)}.")
    first, minutes, fare = ROUTES[city]
    trains = []
    for number in range(1, TRAINS_A_DAY + 1):
        leaves = first + (number - 1) * MINUTES_APART
        times = clock(leaves), clock(leaves + minutes)
        trains.append(Train(f"{city[0]}{number}", city, *times, 1 + (fare + number) % 6, fare))
    return trains


def clock(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"
