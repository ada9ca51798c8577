"""`expect` and `reject` read a reply as a person would."""

import unicodedata

from agent_lessons.debugger.cases.reading import says
from hypothesis import given
from hypothesis import strategies as st
import pytest

FOUND = [
    ("It is 1,200 euros.", "1200"),
    ("It is 1200.", "1,200"),
    ("Custa 1.200,50 €", "1200.5"),
    ("1\u202f200 €", "1200€"),
    ("₹1,00,000", "100000"),
    ("€34.00", "34"),
    ("34,50 EUR", "34.5 eur"),
    ("Seats 1,2,3.", "2"),
    ("Seats 27, 34.", "34"),
    ("Pages 3\u20135", "5"),
    ("It is \u22125 degrees", "-5"),
    ("On 24.12.2026", "2026"),
    ("At 09:05:00", "9:05"),
    ("Seat 12A", "12"),
    ("5km", "km"),
    ("座位是\uff14\uff17号", "47"),
    ("我住在Porto。", "porto"),
    ("المقعد ٤٧", "47"),
    ("وبالقَاهِرة", "القاهرة"),
    ("Go to platform **4**.", "platform 4"),
    ("Use `get_fare`", "get_fare"),
    ("A **bold** word", "**"),
    ("I don\u2019t\u00a0know", "don't know"),
    ("Porto \u2014 Faro", "Porto-Faro"),
    ("a ﬁre cer\u00adtificate", "FIRE certificate"),
    ("İSTANBUL", "istanbul"),
    ("CO₂", "co2"),
    ("It was refunded.", "refund"),
]
NOT_FOUND = [
    ("It is 1,200.", "200"),
    ("It is 1,200.", "1"),
    ("It is 1,200.", "1.2"),
    ("It is 1 200.", "200"),
    ("It is 34.50.", "34"),
    ("It is 34.50.", "50"),
    ("It is 34,50.", "34"),
    ("It is .5", "5"),
    ("Seat 470", "47"),
    ("Seat A47", "47"),
    ("It is -5", "5"),
    ("At 10:30", "30"),
    ("10²", "102"),
    ("3½", "3"),
    ("2*3", "23"),
    ("1\n200", "1200"),
    ("座位是\uff14\uff17\uff10号", "47"),
    ("a message", "age"),
    ("καλημέρα", "μέρα"),
    ("आराम", "राम"),
    ("the rapist", "therapist"),
    ("si", "sí"),
    ("plain", "**"),
    ("plain", "\u200b"),
]


@pytest.mark.parametrize(("reply", "wanted"), FOUND)
def test_what_a_person_would_find(reply, wanted):
    assert says(reply, wanted)


@pytest.mark.parametrize(("reply", "wanted"), NOT_FOUND)
def test_what_a_person_would_not(reply, wanted):
    assert not says(reply, wanted)


@st.composite
def written(draw, cents):
    """An amount in one of the world's styles and scripts."""
    styles = [("", "."), ("", ","), (",", "."), (".", ","), ("\u202f", ","), ("\u2019", ".")]
    thousands, point = draw(st.sampled_from(styles))
    zero = draw(st.sampled_from([0x30, 0x660, 0x6F0, 0x966, 0xE50, 0xFF10]))
    text = f"{cents // 100:,}".replace(",", thousands)
    if cents % 100 or draw(st.booleans()):
        text += f"{point}{cents % 100:02}"
    return text.translate({0x30 + digit: zero + digit for digit in range(10)})


@given(st.integers(0, 10**7), st.sampled_from([0, 5, 50]), st.data())
def test_an_amount_is_found_in_any_style_and_no_piece_of_it_is(whole, part, data):
    cents, digits = whole * 100 + part, str(whole)
    sentence = data.draw(st.sampled_from(["It is {}.", "(€{})", "票价是{}元", "**{}**, or so"]))
    reply = sentence.format(data.draw(written(cents)))
    assert says(reply, data.draw(written(cents)))
    pieces = {int(digits[a:b]) for b in range(len(digits) + 1) for a in range(b)} | {part}
    # 1.000 is also one.
    for piece in pieces - {cents / 100, cents / 100_000}:
        assert not says(reply, str(piece))


@given(st.text(min_size=1), st.sampled_from(["NFC", "NFD"]))
def test_any_text_is_found_where_it_stands_by_itself(text, form):
    reply = unicodedata.normalize(form, f"Well.\n{text}\nThat is all.")
    assert says(f"{reply}\n{text}", text)
