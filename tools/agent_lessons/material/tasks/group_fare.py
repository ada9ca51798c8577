def group_fare(price: int, people: int) -> int:
    """A group of 4 or more people pays for one person fewer."""
    if people > 4:
        people -= 1
    return price * people


assert group_fare(10, 2) == 20
assert group_fare(10, 4) == 30
assert group_fare(27, 4) == 81  # hidden
assert group_fare(19, 3) == 57  # hidden
assert group_fare(23, 6) == 115  # hidden
