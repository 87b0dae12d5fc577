"""transformers' side of reference.py, in a process of its own. It needs transformers 4.56.

write FOLDER  gives the config there random BF16 weights.
score FOLDER  reads a JSON list of tokens, and prints the logprob of each but the first.
"""

import json
import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def write(folder: str) -> None:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    for name, weight in model.named_parameters():
        if "norm" in name:  # ones would hide a weight that is left out
            weight.data.uniform_(0.5, 1.5)
    model.to(torch.bfloat16).save_pretrained(folder)


def score(folder: str, dtype: str, tokens: list[int]) -> list[float]:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    if model.dtype != getattr(torch, dtype):
        sys.exit(f"transformers loaded {model.dtype} for {dtype}; upgrade it")
    ids = torch.tensor([tokens], device=DEVICE)
    with torch.no_grad():
        logits = model.to(DEVICE)(ids).logits[0, :-1].float()
    return list(logits.log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].tolist())


def main() -> None:
    job, folder = sys.argv[1:]
    if job == "write":
        write(folder)
    else:
        tokens = json.load(sys.stdin)
        print(
            json.dumps({dtype: score(folder, dtype, tokens) for dtype in ("bfloat16", "float32")})
        )


if __name__ == "__main__":
    main()
