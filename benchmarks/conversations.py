"""Turns of a chat: read from a file, or generated with the sizes and the compression of real ones."""

import json
import random
from itertools import accumulate
from pathlib import Path

TURNS_A_CHAT = 10
_TURNS = 200
# The mean and the deviation of the logarithm of a size in bytes. They and the vocabulary were fitted to 336
# turns of Arena-Hard-Auto v2.0, whose messages take 3.1 write units each, and 1.7 under zlib.
_QUESTION, _ANSWER = (6.2, 1.25), (8.05, 0.62)
_WORDS, _SKEW = 4000, 1.0
_LONGEST = 30_000


def chats(path=None):
    """Lists of questions with their answers. The file has a JSON object a line, with those two fields."""
    if path is None:
        turns = _generated()
    else:
        lines = Path(path).read_bytes().splitlines()[:_TURNS]
        turns = [(one["question"], one["answer"]) for one in map(json.loads, lines)]
    return [turns[start : start + TURNS_A_CHAT] for start in range(0, len(turns), TURNS_A_CHAT)]


def _generated():
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 10))) for _ in range(_WORDS)]
    weights = list(accumulate(1 / rank**_SKEW for rank in range(1, _WORDS + 1)))

    def text(sizes):
        size = min(_LONGEST, 1 + int(rng.lognormvariate(*sizes)))
        return " ".join(rng.choices(words, cum_weights=weights, k=size // 3 + 1))[:size]

    return [(text(_QUESTION), text(_ANSWER)) for _ in range(_TURNS)]
