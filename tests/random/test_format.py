"""The stream is a stored format. No expected value in this file may ever be changed."""

import hashlib
import itertools

import numpy as np
import pytest

from accelkern.random import formulas, soft_fma
from benchmarks.random import exact_values
from tests.arrays import assert_same_bits, get
from tests.random.streams import EXAMPLE, WIDE_FLOATS, draw, each_stream, fused, manual, scalar

# Seed 0's first values, and the digest of 2^20 values far into another seed's stream.
GOLDEN = {
    ("bits", "uint32"): (
        [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        "ed85d29c3ace0f91ae3ca8f6ca9abc74",
    ),
    ("uniform", "float32"): (
        [0.39904642, 0.88052016, 0.73571277, 0.6054818],
        "72404e6116ada646c4434cbed08faae8",
    ),
    ("uniform", "float64"): (
        [0.8805201978886142, 0.6054818538799213, 0.36209111566940344, 0.037094080749417335],
        "8e8bed02286d51751bf0a874e51834e7",
    ),
    ("normal", "float32"): (
        [0.6648117, 1.181262, 0.5598071, -0.54813033],
        "d574defc38ced4f40954f0ab19ecc2f8",
    ),
    ("normal", "float64"): (
        [0.3854822043201197, -0.3254048164138279, -0.9040024525622127, -1.1020428131104776],
        "4146bfba005fe3a42700258effd4b9e9",
    ),
}
# Positions of seed 0 whose word is all zeros or all ones, found by search.
ZEROS = [5992377491, 12922966362, 20581048444, 24578146745]
ONES = [6153212237, 8098165446, 27799645375]
LARGEST = {"float32": 7.539, "float64": 10.264}
RELATIVE_ERROR = {"float32": 4e-7, "float64": 8e-16}


def defined(distribution, dtype, seed, positions):
    value, width = getattr(manual, distribution), 8 * np.dtype(dtype).itemsize
    return np.array([value(seed, position, width) for position in positions], dtype)


@each_stream
def test_golden_values(xp, distribution, dtype):
    first, digest = GOLDEN[distribution, dtype]
    assert_same_bits(draw(xp, distribution, dtype, 4, 0), np.array(first, dtype))
    many = get(draw(xp, distribution, dtype, 1 << 20, 0x243F6A8885A308D3, 2**34 - 1001))
    assert hashlib.sha256(many.tobytes()).hexdigest()[:32] == digest


@pytest.mark.parametrize(
    ("counter_and_key", "expected"),
    [
        ("0 0 0 0 0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_known_answers_of_philox(counter_and_key, expected):
    words, expected = ([int(w, 16) for w in text.split()] for text in (counter_and_key, expected))
    values = [scalar(np.uint32(word)) for word in words]
    assert [word.code for word in formulas.philox(values[:4], values[4:])] == expected
    assert list(manual.philox(words[:4], words[4:])) == expected


def test_the_example_in_the_manual_runs():
    exec(EXAMPLE, {})


@each_stream
def test_the_manual_defines_the_stream(xp, distribution, dtype):
    per_block, count = 16 // np.dtype(dtype).itemsize, 150
    for seed, offset in [
        (1, 0),
        (2**32, per_block * 2**32 - 71),
        (2**63, per_block * 2**63 - 70),
        (2**64 - 1, per_block * 2**64 - count),
    ]:
        expected = defined(distribution, dtype, seed, range(offset, offset + count))
        assert_same_bits(draw(xp, distribution, dtype, count, seed, offset), expected)


@each_stream
def test_words_that_are_all_zeros_or_all_ones(xp, distribution, dtype):
    for word in ZEROS + ONES:
        assert manual.bits(0, word) == (2**32 - 1 if word in ONES else 0)
        start = word // 4 * 16 // np.dtype(dtype).itemsize
        got = get(draw(xp, distribution, dtype, 4, 0, start))
        assert_same_bits(got, defined(distribution, dtype, 0, range(start, start + 4)))
        assert np.isfinite(got).all()
        assert distribution != "uniform" or 0 <= got.min() <= got.max() < 1


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_the_most_extreme_words(dtype):
    dtype = np.dtype(dtype)
    width, word = 8 * dtype.itemsize, np.dtype(f"u{dtype.itemsize}").type

    def transform(distribution, a, b):
        pair = formulas.transform(distribution, dtype, scalar(word(a)), scalar(word(b)))
        return [float(each.code) for each in pair]

    assert transform("uniform", 0, 2**width - 1) == [0, 1 - np.finfo(dtype).epsneg]
    powers = [0, 1, width - manual.DIGITS[width] + 1, manual.DIGITS[width] - 2, width - 1, width]
    edges = {(2**power - less) % 2**width for power in powers for less in (0, 1)}
    magnitudes = []
    for a, b in itertools.product(edges | {int(2**width / 2**0.5)}, edges):
        pair = transform("normal", a, b)
        assert pair == manual.box_muller(a, b, width)
        magnitudes += map(abs, pair)
    assert min(magnitudes) > 0 and round(max(magnitudes), 3) == LARGEST[dtype.name]


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_normals_are_as_accurate_as_the_manual_says(xp, dtype):
    if np.finfo(np.longdouble).nmant < np.finfo(dtype).nmant + 8:
        pytest.skip("long double is too narrow to judge by")
    per_word = np.dtype(dtype).itemsize // 4
    for offset, count in [(0, 1 << 19)] + [(word // per_word - 2, 4) for word in ZEROS + ONES]:
        exact = exact_values("normal", np.dtype(dtype), 0, offset + np.arange(count, dtype="u8"))
        got = get(draw(xp, "normal", dtype, count, 0, offset))
        assert abs(got / exact - 1).max() < RELATIVE_ERROR[dtype]


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_the_software_fma_rounds_once(dtype):
    real, ulp = np.dtype(dtype).type, float(np.finfo(dtype).eps)
    # Products that miss half an ulp of the addend by a hair, where rounding twice goes wrong.
    hairs = [(1 + k * ulp, sign * (1 - k * ulp) * ulp / 2) for k in (0, 1, 5) for sign in (1, -1)]
    ties = [(*product, c) for product in hairs for c in (1 + ulp, 1 + 2 * ulp, -1 - ulp, 0)]
    ordinary = np.random.default_rng(0).normal(size=(300, 3))
    cancelling = [(a, b, -real(a) * real(b)) for a, b, _ in ordinary]
    kind = formulas.Float(np.dtype(dtype))
    for a, b, c in np.array([*ties, *ordinary, *cancelling], dtype):
        assert soft_fma.fma(kind, scalar(a), scalar(b), scalar(c)).code == fused(a, b, c)
