"""Compiled reading and writing of JSON numbers: a slide's GeoJSON holds tens of millions.

Text is written eight bytes at a time, as little-endian words. Each `put_` function writes at a
position and returns the next one; what it spills past that is overwritten by whatever follows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from mdss.jit import kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.int64]

MINUS, POINT, ZERO, NINE, LOWER_E, UPPER_E, PLUS = b"-.09eE+"
# The longest number, with its punctuation and what it spills.
MAX_NUMBER_BYTES = 32


def word(text: str) -> int:
    return int.from_bytes(text.encode(), "little")


_DIGIT_PAIRS = np.array([word(f"{n:02}") for n in range(100)])
_FRACTIONS = np.array([word(f".{n:02}") for n in range(100)])
_FRACTION_LENGTHS = np.array([len(f".{n:02}".rstrip("0.")) for n in range(100)])
_LEADING_ZEROS = word("0.000000")
# QuPath 0.5 and later quote these, which keeps the file valid JSON.
_NAN, _INFI, _MINUS_INFI, _NITY = map(word, ('"NaN"', '"Infi', '"-Infi', 'nity"'))
_LOWEST_POWER = -64
_POWERS = np.array([float(f"1e{n}") for n in range(_LOWEST_POWER, 65)])


def as_words(text: Bytes) -> Words:
    """A view in which item i is the eight bytes from position i on."""
    return np.ndarray(len(text) - 7, np.int64, text, strides=(1,))


@kernel
def put_word(out: Words, at: int, text: int, length: int) -> int:
    out[np.uint64(at)] = text  # unsigned, to spare the test for a negative index
    return at + length


@kernel
def eight_digits(number: int) -> int:
    """The word that spells a number below 10^8, with leading zeros."""
    rest, hundred, text = np.uint32(number), np.uint32(100), 0
    for _ in range(4):
        text = text << 16 | _DIGIT_PAIRS[rest % hundred]
        rest //= hundred
    return text


@kernel
def put_hundredths(out: Words, at: int, hundredths: int) -> int:
    at = put_word(out, at, MINUS, hundredths < 0)
    whole, fraction = divmod(np.uint32(abs(hundredths)), np.uint32(100))
    length = 1
    for power in (10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000):
        length += int(whole >= power)
    at = put_word(out, at, eight_digits(int(whole)) >> 8 * (8 - length), length)
    return put_word(out, at, _FRACTIONS[fraction], _FRACTION_LENGTHS[fraction])


@kernel
def put_float32(out: Words, at: int, value: np.float32) -> int:
    """Write digits enough to give the same float32 back."""
    if math.isnan(value):
        return put_word(out, at, _NAN, 5)
    if math.isinf(value):
        at = put_word(out, at, _INFI if value > 0 else _MINUS_INFI, 5 + int(value < 0))
        return put_word(out, at, _NITY, 5)
    at = put_word(out, at, MINUS, int(value < 0))
    if value == 0:
        return put_word(out, at, ZERO, 1)
    digits, exponent = _nine_digits(np.float32(abs(value)))
    first, rest = ZERO + digits // 10**8, eight_digits(digits % 10**8)
    zeros = 0
    while zeros < 8 and rest >> 8 * (7 - zeros) & 0xFF == ZERO:
        zeros += 1
    if -7 <= exponent < 0:
        at = put_word(out, put_word(out, at, _LEADING_ZEROS, 1 - exponent), first, 1)
        return put_word(out, at, rest, 8 - zeros)
    shift = exponent if 0 <= exponent < 8 else 0  # digits of `rest` before the point
    at = put_word(out, put_word(out, at, first, 1), rest, shift)
    if shift + zeros < 8:
        at = put_word(out, put_word(out, at, POINT, 1), rest >> 8 * shift, 8 - zeros - shift)
    if shift == exponent:
        return at
    sign = MINUS if exponent < 0 else PLUS
    return put_word(out, at, LOWER_E | sign << 8 | _DIGIT_PAIRS[abs(exponent)] << 16, 4)


@kernel
def _nine_digits(size: np.float32) -> tuple[int, int]:
    """Nine digits, the last two zero if that loses nothing, and the first one's power of ten."""
    # The binary exponent gives the decimal one to within 1, since log10(2) is 1233 / 4096.
    exponent = (math.frexp(size)[1] - 1) * 1233 >> 12
    exponent += size >= _POWERS[exponent + 1 - _LOWEST_POWER]
    scale = _POWERS[8 - exponent - _LOWEST_POWER]
    digits = np.rint(size * scale)
    for step in (10, 100):
        shorter = np.rint(size * scale * (1 / step)) * step
        digits = shorter if np.float32(shorter / scale) == size else digits
    return (int(digits), exponent) if digits < 1e9 else (10**8, exponent + 1)


@kernel
def parse_number(text: Bytes, at: int) -> tuple[float, int]:
    """Read a valid JSON number that something follows. Return it and the next position."""
    sign = -1.0 if text[at] == MINUS else 1.0
    at += sign < 0
    value, power, in_fraction = 0.0, 0, False
    while True:
        byte = text[np.uint64(at)]
        if ZERO <= byte <= NINE:
            value, power = 10 * value + (byte - ZERO), power - in_fraction
        elif byte == POINT:
            in_fraction = True
        else:
            break
        at += 1
    if byte in (LOWER_E, UPPER_E):
        exponent, negative = 0, text[at + 1] == MINUS
        at += 1 + (text[at + 1] < ZERO)
        while ZERO <= text[at] <= NINE:
            exponent, at = min(10 * exponent + int(text[at] - ZERO), 999), at + 1
        power += -exponent if negative else exponent
    if _LOWEST_POWER <= power <= 0:
        return sign * value / _POWERS[-power - _LOWEST_POWER], at
    return sign * value * 10.0**power, at
