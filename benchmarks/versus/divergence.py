"""How far quantisation moves each engine from its own BF16, by one method on one text.

Both score the second half of the same chunks of tokens and give the likeliest 128 tokens at each
position. The divergence is over the tokens that both lists hold, and one bucket for all others.
Merging tokens can only lower a KL divergence, so it is a lower bound, for both engines alike.
"""

import math
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from versus.ours import PLAIN, Outrider
from versus.peer import LlamaCpp
from versus.process import Json, run

CHUNK = 256
TOP = 128

Logprobs = dict[int, float]


@dataclass
class Scores:
    chunks: list[list[int]]
    positions: list[Logprobs]  # what follows each of a chunk's tokens CHUNK / 2 to CHUNK - 2


def divergence(base: Logprobs, other: Logprobs) -> float:
    shared = base.keys() & other.keys()
    total = sum(math.exp(base[token]) * (base[token] - other[token]) for token in shared)
    base_rest, other_rest = (
        max(1 - sum(math.exp(scores[token]) for token in shared), 1e-4) for scores in (base, other)
    )
    return total + base_rest * math.log(base_rest / other_rest)


def summary(base: Scores, other: Scores) -> Json:
    values = [divergence(*pair) for pair in zip(base.positions, other.positions, strict=True)]
    return {
        "mean": statistics.fmean(values),
        "standard_error": statistics.stdev(values) / math.sqrt(len(values)),
        "positions": len(values),
    }


def peer_scores(peer: LlamaCpp, form: str, text: Path, chunks: int, threads: int) -> Scores:
    """Reads llama-perplexity's dump: the tokens, then a scale, an offset and 16-bit codes a row."""
    import numpy as np

    with tempfile.NamedTemporaryFile() as dump:
        command = [peer.tool("llama-perplexity"), "-m", peer.target(form), "-f", text]
        sizes = ["-c", CHUNK, "-b", CHUNK, "--chunks", chunks, "-t", threads]
        run([*command, *sizes, "--kl-divergence-base", dump.name])
        dump.seek(len("_logits_"))
        length, vocabulary, count = (int(n) for n in np.fromfile(dump, np.int32, 3))
        tokens = np.fromfile(dump, np.int32, count * length).reshape(count, length)
        row = [("scale", "f4"), ("offset", "f4"), ("codes", "u2", vocabulary + vocabulary % 2)]
        rows = np.fromfile(dump, np.dtype(row))

    positions = []
    for scale, offset, codes in rows:
        best = np.argpartition(codes, -TOP)[-TOP:]
        # Code 0 stands for anything 16 nats or more below the best token.
        positions.append({int(t): float(offset + scale * codes[t]) for t in best if codes[t] > 0})
    return Scores(tokens.tolist(), positions)


def our_scores(
    ours: Outrider, model: Path, flags: Sequence[str], chunks: list[list[int]]
) -> Scores:
    requests = [{"prompt": chunk, "max_tokens": 1, "prompt_logprobs": TOP} for chunk in chunks]
    replies = ours.generate(model, [*PLAIN, "--max-logprobs", TOP, *flags], requests)
    positions = [
        {entry["token_id"]: entry["logprob"] for entry in position}
        for reply in replies
        for position in reply["prompt_top_logprobs"][CHUNK // 2 + 1 :]
    ]
    return Scores(chunks, positions)
