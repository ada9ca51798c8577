"""The text of a receipt."""

VAT_PERCENT = 6


def receipt(city: str, paid: float) -> str:
    return f"One ticket to {city}: {paid:.2f} euros, with {VAT_PERCENT}% VAT. Have a good trip!"
