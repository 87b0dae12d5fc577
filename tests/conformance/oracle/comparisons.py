"""Writes comparisons.json: what `outrider compare` must find, by PyTorch in float64."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parents[1]
PAIRS = [("llama", "llama.draft-model", 0), ("qwen3", "qwen3", 3)]  # and the other's dropped bits
REQUESTS = [(3, 21, "a"), (40, 9, "b"), (9, 13, "a"), (25, 17, "b"), (60, 9, "a")]
CHAIN = 3
STUDENT_T = 2.776445  # at 97.5%, for five prompts


def load(name: str, dropped_bits: int) -> Any:
    """A checkpoint, with the lowest bits of each BF16 weight cleared."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(shutil.copytree(ROOT / "checkpoints" / name, Path(temporary) / name))
        weights = load_file(ROOT / "checkpoints" / name / "model.safetensors")
        for key, weight in weights.items():
            weights[key] = (weight.view(torch.int16) & -(1 << dropped_bits)).view(torch.bfloat16)
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64).eval()


def score(model: Any, other: Any, prompt: list[int], length: int) -> torch.Tensor:
    """For each token of the model's greedy answer: position, KL, agreement and both losses."""
    tokens = torch.tensor([prompt])
    for _ in range(length):
        tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], dim=1)
    p, q = (m(tokens).logits[0, len(prompt) - 1 : -1].log_softmax(-1) for m in (model, other))
    answer = tokens[0, len(prompt) :, None]
    columns = [
        torch.arange(len(prompt), tokens.shape[1]),
        torch.nn.functional.kl_div(q, p, log_target=True, reduction="none").sum(-1),
        p.argmax(-1) == q.argmax(-1),
        -p.gather(1, answer)[:, 0],
        -q.gather(1, answer)[:, 0],
    ]
    return torch.stack([column.double() for column in columns], dim=1)


def figures(rows: torch.Tensor) -> dict[str, Any]:
    return {
        "tokens": len(rows),
        "kl_mean": rows[:, 1].mean().item(),
        "kl_median": rows[:, 1].quantile(0.5).item(),
        "kl_p99": rows[:, 1].quantile(0.99).item(),
        "top1_agreement": rows[:, 2].mean().item(),
        "model_perplexity": rows[:, 3].mean().exp().item(),
        "other_perplexity": rows[:, 4].mean().exp().item(),
    }


def compare(name: str, other_name: str, dropped_bits: int) -> dict[str, Any]:
    model, other = load(name, 0), load(other_name, dropped_bits)
    torch.manual_seed(0)
    prompts = [torch.randint(10, 500, [size]).tolist() for size, _, _ in REQUESTS]
    answers = [score(model, other, p, n) for p, (_, n, _) in zip(prompts, REQUESTS, strict=True)]
    rows = torch.cat(answers)
    mean = rows[:, 1].mean()
    residuals = torch.stack([(answer[:, 1] - mean).sum() for answer in answers])
    margin = STUDENT_T * residuals.std() * len(answers) ** 0.5 / len(rows)
    # The model drafts its own answer, and the other keeps each chain while it agrees.
    chains = torch.cat([answer[1:, 2].view(-1, CHAIN + 1)[:, :CHAIN] for answer in answers])
    return {
        "model": name,
        "other": other_name,
        "dropped_bits": dropped_bits,
        "requests": [
            {"prompt": prompt, "max_tokens": length, "category": category}
            for prompt, (_, length, category) in zip(prompts, REQUESTS, strict=True)
        ],
        "overall": figures(rows),
        "kl_interval": [max((mean - margin).item(), 0), (mean + margin).item()],
        "by_category": [
            figures(torch.cat([a for a, r in zip(answers, REQUESTS, strict=True) if r[2] == c]))
            for c in "ab"
        ],
        "by_position": [
            figures(rows[(rows[:, 0] >= first) & (rows[:, 0] < end)])
            for first, end in [(0, 16), (16, 32), (32, 64), (64, 128)]
        ],
        "acceptance_by_depth": chains.cumprod(1).mean(0).tolist(),
    }


if __name__ == "__main__":
    with torch.no_grad():
        cases = [json.dumps(compare(*pair)) for pair in PAIRS]
    (ROOT / "comparisons.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")
