"""Seeded JSON values, and damage to their text."""

TEXTS = [
    *["", "a", "b", "ab", "abc", "x1", "a b", "2024-02-29", "it's", 'say "hi"', "'\"", "back\\slash", "a/b~c"],
    *["tab\there", "\x00\x08\x0c\x1f\x7f", "é", "日本語", "\xa0\xad\u200b", "\u2028", "😀", "\U000e0001"],
]
KEYS = ["a", "b", "c", "ab", "x1", "B", "é", "it's", "a/b"]
INTEGERS = [0, 1, -1, 2, 3, 5, 10, 100, 2**53 + 1, 2**63 - 1, -(2**63), 2**64, -(10**30)]
FLOATS = [0.0, -0.0, 1.0, 0.5, 2.5, -1.5, 0.1, 1e-4, 1e-5, 1e15, 1e16, 1.5e300, 2**-25, 562949953421312.25, 5e-324]
_DAMAGE = [
    *'{}[]":,\\ \t-+.eE019xu',
    *["true", "nul", "NaN", "-Infinity", "\\u12", "\\u00e9", "\\ud83d", "\\x", "\x01", "é", "😀", "\xa0", "//", "'"],
]


def value(rng, depth=3):
    kind = rng.randrange(8 if depth else 5)
    if kind < 5:
        return rng.choice([TEXTS, TEXTS, INTEGERS, FLOATS, [True, False, None]][kind])
    if kind == 5:
        return [value(rng, depth - 1) for _ in range(rng.randrange(5))]
    return an_object(rng, depth)


def scalar(rng):
    return value(rng, 0)


def an_object(rng, depth=3):
    return {key: value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(5))}


def damaged(rng, text):
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        at = rng.randint(0, len(text))
        match rng.randrange(4):
            case 0:
                text = text[:at]
            case 1:
                text = text[:at] + text[at + rng.randint(1, 3) :]
            case _:
                text = text[:at] + rng.choice(_DAMAGE) + text[at + rng.randrange(2) :]
    return text
