def group_fare(price: int, people: int) -> int:
    """The total for a group. From 4 people on, one of them travels free."""
    if people > 4:
        people -= 1
    return price * people


assert group_fare(10, 2) == 20
assert group_fare(10, 4) == 30
assert group_fare(27, 4) == 81  # hidden
assert group_fare(19, 3) == 57  # hidden
assert group_fare(23, 6) == 115  # hidden
