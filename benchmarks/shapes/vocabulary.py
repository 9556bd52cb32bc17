"""Made-up words, phrases and dates that repeat about as often as real ones do."""

from datetime import date, timedelta
from itertools import accumulate
from random import Random

_ONSETS = ["", "b", "c", "ch", "d", "f", "g", "h", "l", "m", "n", "p", "pr", "r", "s", "st", "t", "th", "v", "w"]
_RHYMES = ["a", "al", "an", "e", "en", "er", "es", "i", "in", "is", "o", "on", "or", "ou", "u", "um", "y"]
_FIRST_DAY = date(2019, 1, 1)
DAYS = [(_FIRST_DAY + timedelta(offset)).isoformat() for offset in range(2500)]


class Vocabulary:
    def __init__(self, rng: Random, size: int = 30_000) -> None:
        self.rng = rng
        words = (
            "".join(rng.choice(_ONSETS) + rng.choice(_RHYMES) for _ in range(rng.randint(1, 4))) for _ in range(size)
        )
        # Zipf's law, with the short words most common, as in real text.
        self._words = sorted(dict.fromkeys(words), key=len)
        self._weights = list(accumulate(rank**-1.2 for rank in range(1, len(self._words) + 1)))

    def words(self, count: int) -> list[str]:
        return self.rng.choices(self._words, cum_weights=self._weights, k=count)

    def phrase(self, low: int, high: int) -> str:
        return " ".join(self.words(self.rng.randint(low, high)))

    def names(self, count: int, words: int) -> list[str]:
        """A pool of `count` names to draw from, each of up to `words` words."""
        rng = self.rng
        return [" ".join(rng.choices(self._words, k=rng.randint(max(1, words - 2), words))) for _ in range(count)]

    def common[T](self, pool: list[T]) -> T:
        """One of the pool, the first ones far more often than the last."""
        return pool[int(len(pool) * self.rng.random() ** 3)]

    def timestamp(self) -> str:
        minutes, seconds = divmod(self.rng.randrange(86_400), 60)
        return f"{self.rng.choice(DAYS)}T{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
