"""What a ticket costs, in euros."""

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
FIRST_CLASS_EXTRA = 12
CHILD_AGE_LIMIT = 13


def price(city: str, age: int, first_class: bool = False) -> float:
    fare = FARES[city] + (FIRST_CLASS_EXTRA if first_class else 0)
    if age < CHILD_AGE_LIMIT:
        return fare / 2
    return fare
