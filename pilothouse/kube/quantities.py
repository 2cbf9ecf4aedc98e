"""Reads resource quantities, such as 500m and 1Gi, as Kubernetes does."""

import re
from decimal import ROUND_UP, Context, Decimal

_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_UNIT = "[KMGTPE]i|[numkMGTPE]"
# Kubernetes cannot read a fractional exponent, and needs a very long time for a huge one.
_EXPONENT = "[eE][+-]?[0-9]{1,2}"
# The CRD has the same pattern and the same length, so that it accepts what the class accepts.
PATTERN = f"^({_NUMBER})(?:({_UNIT})|({_EXPONENT}))?$"
MAX_LENGTH = 64

_FACTORS = {
    **{f"{letter}i": Decimal(1024**power) for power, letter in enumerate("KMGTPE", 1)},
    **{unit: Decimal(1000) ** power for power, unit in enumerate([*"num", "", *"kMGTPE"], -3)},
}
LARGEST_INTEGER = 2**63 - 1
_SMALLEST_STEP = Decimal("1e-9")
_EXACT = Context(prec=200)  # This is enough digits for any quantity that the pattern allows.


def amount_of(text: str) -> Decimal | None:
    """Return the amount that Kubernetes reads from a string, or None if it is no quantity."""
    match = re.fullmatch(PATTERN, text) if len(text) <= MAX_LENGTH else None
    if match is None:
        return None
    number, unit, exponent = match.groups("")
    amount = _EXACT.multiply(Decimal(number + exponent), _FACTORS[unit])
    # Kubernetes caps an amount that has a binary unit, and rounds every amount up to a whole "1n".
    if unit.endswith("i") and amount.copy_abs() > LARGEST_INTEGER:
        return Decimal(LARGEST_INTEGER).copy_sign(amount)
    rounded = amount.quantize(_SMALLEST_STEP, ROUND_UP, _EXACT)
    return Decimal(int(rounded)) if rounded == int(rounded) else rounded.normalize(_EXACT)
