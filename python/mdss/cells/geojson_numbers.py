"""Compiled reading and writing of JSON numbers: a slide's GeoJSON holds tens of millions.

Each `put_` function writes into a byte array at a position and returns the next position.
"""

import math

import numpy as np
from numpy.typing import NDArray

from mdss.jit import kernel

Bytes = NDArray[np.uint8]

MINUS, POINT, ZERO, NINE, LOWER_E, UPPER_E, PLUS = b"-.09eE+"
MAX_NUMBER_BYTES = 24

_DIGIT_PAIRS = np.frombuffer("".join(f"{n:02}" for n in range(100)).encode(), np.uint8)
_WHOLE_POWERS = 10 ** np.arange(19)
_LOWEST_POWER = -64
_POWERS = np.array([float(f"1e{n}") for n in range(_LOWEST_POWER, 65)])
# QuPath 0.5 and later quote these, which keeps the file valid JSON.
_NAN, _INFINITY, _MINUS_INFINITY = (
    np.frombuffer(text, np.uint8) for text in (b'"NaN"', b'"Infinity"', b'"-Infinity"')
)


@kernel
def put_text(out: Bytes, at: int, text: Bytes) -> int:
    for i in range(len(text)):
        out[np.uint64(at + i)] = text[i]
    return at + len(text)


@kernel
def put_hundredths(out: Bytes, at: int, hundredths: int) -> int:
    out[at] = MINUS
    return _put_decimal(out, at + (hundredths < 0), abs(hundredths), 2)


@kernel
def put_float32(out: Bytes, at: int, value: float) -> int:
    """Write nine significant digits at most, which always give the same float32 back."""
    if math.isnan(value):
        return put_text(out, at, _NAN)
    if math.isinf(value):
        return put_text(out, at, _INFINITY if value > 0 else _MINUS_INFINITY)
    out[at] = MINUS
    at += value < 0
    size = abs(np.float64(value))
    # The binary exponent gives the decimal one to within 1, since log10(2) is 1233 / 4096.
    places = 8 - ((math.frexp(size)[1] - 1) * 1233 >> 12)
    places -= size * _POWERS[places - _LOWEST_POWER] >= 1e9
    digits = int(size * _POWERS[places - _LOWEST_POWER] + 0.5)
    if 0 < places < len(_WHOLE_POWERS):
        return _put_decimal(out, at, digits, places)
    at = put_digits(out, at, digits, _count_digits(digits))
    out[at], out[at + 1] = LOWER_E, MINUS if places > 0 else PLUS
    return put_digits(out, at + 2, abs(places), 2)


@kernel
def _put_decimal(out: Bytes, at: int, digits: int, places: int) -> int:
    """Write digits / 10^places without trailing zeros."""
    whole, fraction = divmod(digits, _WHOLE_POWERS[places])
    at = put_digits(out, at, whole, _count_digits(whole))
    if fraction:
        out[at] = POINT
        at = put_digits(out, at + 1, fraction, places)
        while out[at - 1] == ZERO:
            at -= 1
    return at


@kernel
def _count_digits(number: int) -> int:
    count = 1
    while number >= _WHOLE_POWERS[count]:
        count += 1
    return count


@kernel
def put_digits(out: Bytes, at: int, number: int, count: int) -> int:
    for end in range(at + count, at + 1, -2):
        number, pair = divmod(number, 100)
        out[end - 2], out[end - 1] = _DIGIT_PAIRS[2 * pair], _DIGIT_PAIRS[2 * pair + 1]
    if count % 2:
        out[at] = ZERO + number
    return at + count


@kernel
def parse_number(text: Bytes, at: int) -> tuple[float, int]:
    """Read a valid JSON number that something follows. Return it and the next position."""
    sign = -1.0 if text[at] == MINUS else 1.0
    value, at = _parse_digits(text, at + (sign < 0), 0.0)
    power = 0.0
    if text[at] == POINT:
        value, end = _parse_digits(text, at + 1, value)
        power, at = at + 1 - end, end
    if text[at] == LOWER_E or text[at] == UPPER_E:
        first = text[at + 1]
        exponent, at = _parse_digits(text, at + 1 + (first in (MINUS, PLUS)), 0.0)
        power += -exponent if first == MINUS else exponent
    if _LOWEST_POWER <= power <= 0:
        return sign * value / _POWERS[-int(power) - _LOWEST_POWER], at
    return sign * value * 10.0**power, at


@kernel
def _parse_digits(text: Bytes, at: int, value: float) -> tuple[float, int]:
    while ZERO <= text[at] <= NINE:
        value = 10 * value + (text[at] - ZERO)
        at += 1
    return value, at
