"""Cut a GeoJSON stream of any size into flat lists of features, for a JSON library to decode.

A feature is the top-level object, or an element of the top-level array or of an array named
"features" or "childObjects". Children are cut out of their parents, which come after them.
"""

import codecs
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mdss.arrays import Ints
from mdss.cells.export_files import read_chunks, require_within
from mdss.cells.geojson_numbers import MINUS, Bytes
from mdss.errors import MdssError
from mdss.jit import kernel

# QuPath uses three levels for each generation of objects and five for a geometry.
MAX_DEPTH = 100
# An annotation of about three million corners.
MAX_FEATURE_BYTES = 64 * 10**6

QUOTE, BACKSLASH, COMMA, SPACE = b'"\\, '
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
UPPER_N, UPPER_I, LOWER_A, LOWER_Z = b"NIaz"
_FEATURES = np.frombuffer(b'"features":', np.uint8)
_CHILDREN = np.frombuffer(b'"childObjects":', np.uint8)

# What the scanner is in the middle of.
STRUCTURE, STRING, ESCAPE, BARE_WORD = range(4)
# For each byte, a bit for each of the first two modes in which it needs a look.
_NOTABLE = np.zeros(256, np.uint8)
_NOTABLE[[*b'"{}[]NI', *range(SPACE + 1)]] |= 1 << STRUCTURE
_NOTABLE[[QUOTE, BACKSLASH]] |= 1 << STRING
# An open bracket is one of these, or else a feature and the position at which it began.
PLAIN, FEATURE_LIST = -1, -2
FINE, TOO_DEEP, STRAY = range(3)
PROBLEMS = {
    TOO_DEEP: f"is nested past the limit of {MAX_DEPTH} levels",
    STRAY: "is not GeoJSON: it should be a feature, a list of features or a FeatureCollection",
}


def feature_lists(path: Path) -> Iterator[bytes]:
    """Yield JSON arrays of features, with bare NaN and Infinity in quotes."""
    unfinished = np.empty(0, np.uint8)
    brackets = np.full(MAX_DEPTH + 1, FEATURE_LIST)  # the file itself is the outermost list
    depth, mode = 0, STRUCTURE
    for number, chunk in enumerate(read_chunks(path)):
        text = np.frombuffer(chunk if number else chunk.removeprefix(codecs.BOM_UTF8), np.uint8)
        features, unfinished, depth, mode, problem = _scan(text, unfinished, brackets, depth, mode)
        if problem:
            raise MdssError(f"{path}: {PROBLEMS[problem]}")
        require_within(path, len(unfinished), MAX_FEATURE_BYTES, "bytes a feature")
        yield b"".join((b"[", features[:-1].data, b"]"))
    if depth:
        raise MdssError(f"{path}: is cut short; export or copy it again")


@kernel
def _scan(
    text: Bytes, unfinished: Bytes, brackets: Ints, depth: int, mode: int
) -> tuple[Bytes, Bytes, int, int, int]:
    """Copy text onto a stack of unfinished features, and move each off it when it closes."""
    stack = np.empty(len(unfinished) + 3 * len(text), np.uint8)  # quotes can treble a byte
    out = np.empty(len(stack) + len(text), np.uint8)
    top, done, at = _copy(stack, 0, unfinished), 0, 0
    while at < len(text):
        byte = text[at]
        at += 1
        if mode == BARE_WORD and not (LOWER_A <= byte <= LOWER_Z or byte == UPPER_N):
            stack[top] = QUOTE
            top, mode = top + 1, STRUCTURE
        stack[top] = byte
        top += 1
        if mode == STRING:
            mode = STRUCTURE if byte == QUOTE else ESCAPE if byte == BACKSLASH else STRING
        elif mode != STRUCTURE:
            mode = STRING if mode == ESCAPE else mode
        elif byte in (OPEN_OBJECT, OPEN_ARRAY):
            if depth == MAX_DEPTH:
                return out[:0], stack[:0], depth, mode, TOO_DEEP
            kind = PLAIN
            if brackets[depth] == FEATURE_LIST:
                kind = top - 1 if byte == OPEN_OBJECT else FEATURE_LIST
            elif byte == OPEN_ARRAY and _names_features(stack, top - 1):
                kind = FEATURE_LIST
            depth += 1
            brackets[depth] = kind
        elif byte in (CLOSE_OBJECT, CLOSE_ARRAY):
            if depth == 0:
                return out[:0], stack[:0], depth, mode, STRAY
            if brackets[depth] >= 0:
                done = _copy(out, done, stack[brackets[depth] : top]) + 1
                out[done - 1] = COMMA
                top = brackets[depth]
            depth -= 1
        elif brackets[depth] == FEATURE_LIST:
            if byte > SPACE and byte != COMMA:
                return out[:0], stack[:0], depth, mode, STRAY
            top -= 1
        elif byte == QUOTE:
            mode = STRING
        elif byte <= SPACE:
            top -= stack[top - 2] <= SPACE  # one space is as good as many
        elif byte in (UPPER_N, UPPER_I):
            negative = stack[top - 2] == MINUS
            stack[top - 1], stack[top] = MINUS, byte
            stack[top - 1 - negative] = QUOTE
            top, mode = top + 1, BARE_WORD
        # Most bytes are plain text or digits, which this tight loop copies.
        if mode <= STRING and brackets[depth] != FEATURE_LIST:
            while at < len(text) and not _NOTABLE[text[np.uint64(at)]] & 1 << mode:
                stack[np.uint64(top)] = text[np.uint64(at)]
                top, at = top + 1, at + 1
    return out[:done], stack[:top], depth, mode, FINE


@kernel
def _names_features(stack: Bytes, end: int) -> bool:
    return _ends_with(stack, end, _FEATURES) or _ends_with(stack, end, _CHILDREN)


@kernel
def _ends_with(stack: Bytes, end: int, key: Bytes) -> bool:
    """Whether stack[:end] ends with the key, spaces aside."""
    for i in range(len(key) - 1, -1, -1):
        end -= 1
        while end >= 0 and stack[end] <= SPACE:
            end -= 1
        if end < 0 or stack[end] != key[i]:
            return False
    return True


@kernel
def _copy(out: Bytes, at: int, text: Bytes) -> int:
    """Unlike a slice assignment, this compiles to a block copy."""
    target = out[at:]
    for i in range(len(text)):
        target[i] = text[i]
    return at + len(text)
