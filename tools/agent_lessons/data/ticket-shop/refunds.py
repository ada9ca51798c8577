"""What a passenger gets back for a cancelled ticket, in euros."""

REFUND_FEE = 4
DEADLINE_HOURS = 36


def refund(paid: float, hours_left: float) -> float:
    if hours_left < DEADLINE_HOURS:
        return 0
    return max(paid - REFUND_FEE, 0)
