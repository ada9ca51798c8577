"""kit/cards.py: what is masked, and what is kept."""

from agent_lessons.kit import cards
from agent_lessons.kit.cards import mask_cards
from hypothesis import given
from hypothesis import strategies as st
import pytest

# The networks' own numbers for tests.
CARDS = [
    "4111111111111111",
    "4222222222222",
    "5555555555554444",
    "2223003122003222",
    "378282246310005",
    "30569309025904",
    "6011111111111117",
    "6205500000000000004",
]
ZEROS = "0\u0660\u0966\uff10"  # Latin, Arabic, Devanagari and full width


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("4111, 1111, 1111, 1111.", "[card number]."),
        ("3782      822463 \n 10005", "[card number]"),
        ("order 1004 4111 1111 1111 1111 1005", "order 1004 [card number] 1005"),
        ("4111111111111111 5555555555554444", "[card number] [card number]"),
        ("41111111111111111228 or 10044111111111111111", "[card number] or [card number]"),
        ("+4111111111111111", "+[card number]"),
        ("exp 12/28 cvv 737", "exp [expiry] cvv [security code]"),
        ("Expiry date: 12-2028, CVC is 7373", "Expiry date: [expiry], CVC is [security code]"),
        ("4111 1111 1111 1111 12/28 737", "[card number] [expiry] [security code]"),
        ("4111111111111111, 737, until 1/2028", "[card number], [security code], until [expiry]"),
        ("4111111111111111 on 20/12/2026", "[card number] on 20/12/2026"),
    ],
)
def test_a_card_is_masked(line, masked):
    assert mask_cards(line) == masked


@pytest.mark.parametrize(
    "line",
    [
        "order 1002 (2026-12-20 10:30)",
        "1001 1002 1004 1005",
        "1001, 1002, 1003, 1004, 1005, 2001, 2002",
        "0049 151 2345 6789",
        "+42 222 2222 2222",  # it passes Luhn's check
        "4111 1111 1111 1112",
        "It came on 12/28, express 1004. One expires 2028, and one expires 20.12.2026.",
    ],
)
def test_other_numbers_are_kept(line):
    assert mask_cards(line) == line


@given(
    card=st.sampled_from(CARDS),
    gaps=st.lists(st.text(" ,.-_/\n\xa0\u200b", max_size=6), min_size=19, max_size=19),
    zero=st.sampled_from(ZEROS),
    before=st.text("0123456789 -", max_size=20),
    after=st.text("0123456789 -", max_size=20),
)
def test_no_digit_of_a_card_is_left_however_it_is_written(card, gaps, zero, before, after):
    digits = [chr(ord(zero) + int(digit)) for digit in card]
    written = "".join(gap + digit for gap, digit in zip(gaps, digits, strict=False))
    left, *_, right = mask_cards(f"{before} {written} {after}").split("[card number]")
    assert f"{before} {gaps[0]}".startswith(left)
    assert f" {after}".endswith(right.rpartition("]")[2])


def test_the_work_grows_with_the_line_and_no_faster(monkeypatch):
    tried = []
    monkeypatch.setattr(cards, "is_card", tried.append)
    mask_cards("4 " * 1000)
    assert len(tried) <= 1000 * cards.LONGEST_CARD
