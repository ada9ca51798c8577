"""Masks payment cards in a line, and keeps the order numbers, dates and phone numbers in it."""

from collections.abc import Iterator
import re

# The first digits and the lengths that the card networks use.
CARD = re.compile(r"4\d{12}|3\d{13,14}|(2[2-7]|[3-6]\d)\d{14}(\d{3})?")
LONGEST_CARD = 19
NUMBERS = re.compile(r"\+?\d+([\W_]+\d+)*")  # digits, with no letter between them
MONTH_AND_YEAR = re.compile(r"(?<![\d/])\d\d? ?/ ?(\d\d|\d{4})(?![\d/])")
EXPIRY = re.compile(
    r"""(?ix)
    (\b (exp|expiry|expires|expiration|valid\ thru) (\ date)? (\ is)? [\s:.=]{0,9})  # its label
    (\d\d? \s?[-/.]\s? (\d\d|\d{4}) | [01]\d{3})  # 12/28, 12-2028 or 1228
    (?! [-/.]?\d)  # and no more, which would make it a whole date"""
)
SECURITY_CODE = re.compile(r"(?i)((cvv2?|cvc2?|security code|\[expiry])( is)?\W{0,9})\d{3,4}\b")
CODE_AFTER_CARD = re.compile(r"(\[card number]\W{1,9})\d{3}\b")


def mask_cards(line: str) -> str:
    """Mask each card's number, expiry and security code."""
    line = NUMBERS.sub(lambda numbers: mask_numbers(numbers[0]), line)
    if "[card number]" in line:  # beside a card, 12/28 needs no label
        line = MONTH_AND_YEAR.sub("[expiry]", line)
    line = EXPIRY.sub(r"\1[expiry]", line)
    line = SECURITY_CODE.sub(r"\1[security code]", line)
    return CODE_AFTER_CARD.sub(r"\1[security code]", line)


def mask_numbers(text: str) -> str:
    """Where two possible cards overlap, both are masked, since either may be the real one."""
    if text.startswith("+") and sum(map(str.isdecimal, text)) <= 15:  # a phone number
        return text
    parts, masked_to = [], 0
    for start, end in places_of_cards(text):
        if start >= masked_to:
            parts += [text[masked_to:start], "[card number]"]
        masked_to = max(masked_to, end)
    return "".join(parts) + text[masked_to:]


def places_of_cards(text: str) -> Iterator[tuple[int, int]]:
    """A card may stand among other numbers, so try it from each group of digits to each."""
    groups = list(re.finditer(r"\d+", text))
    for place, first in enumerate(groups):
        digits = ""
        for last in groups[place : place + LONGEST_CARD]:
            digits += last[0]
            if is_card(digits):
                yield first.start(), last.end()
        if len(first[0]) > 16 and (is_card(first[0][:16]) or is_card(first[0][-16:])):
            yield first.span()  # with no gap between the card and the next number


def is_card(digits: str) -> bool:
    """A card's last digit is a checksum, Luhn's, which nine in ten other numbers fail."""
    if not 13 <= len(digits) <= LONGEST_CARD:
        return False
    values = [int(digit) for digit in digits]  # int reads the digits of every script
    doubled = [2 * value - 9 if value > 4 else 2 * value for value in values[-2::-2]]
    checksum = sum(values[::-2]) + sum(doubled)
    return checksum % 10 == 0 and CARD.fullmatch("".join(map(str, values))) is not None
