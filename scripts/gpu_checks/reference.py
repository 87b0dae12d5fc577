"""The default BF16 path against transformers, from a file of real size to logprobs."""

import importlib.util
import json
import os
import re
import shutil
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from .models import QWEN3_8B, random_tokens
from .session import Absent, Check, Failed, Session

LAYERS = 4
PROMPT_TOKENS = 600  # two steps of prefill
ANSWER_TOKENS = 64
# How many times further from float32 outrider may be than transformers' own BF16 is.
MEAN_ALLOWANCE = 2
WORST_ALLOWANCE = 4


def judge(found: Sequence[float], rounded: Sequence[float], exact: Sequence[float]) -> str:
    """Logprobs of the same tokens: outrider's, then transformers' in BF16 and in float32."""
    ours = [abs(a - b) for a, b in zip(found, exact, strict=True)]
    theirs = [abs(a - b) for a, b in zip(rounded, exact, strict=True)]
    mean, usual = statistics.fmean(ours), statistics.fmean(theirs)
    text = (
        f"logprobs are {mean:.4f} from float32 on average and {max(ours):.4f} at worst, "
        f"where transformers' BF16 is {usual:.4f} and {max(theirs):.4f}"
    )
    if not (mean <= MEAN_ALLOWANCE * usual and max(ours) <= WORST_ALLOWANCE * max(theirs)):
        raise Failed(text)
    return text


def call_transformers(session: Session, job: str, folder: Path, stdin: str = "") -> str:
    command = [sys.executable, Path(__file__).with_name("transformers_model.py"), job, folder]
    own_libraries = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    env = own_libraries | {"HF_HUB_OFFLINE": "1"}
    return session.run(f"reference-{job}", command, stdin, limit=300, env=env).output


def compare(session: Session) -> str:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise Absent("this Python lacks torch or transformers")
    folder = session.scratch / "reference"
    folder.mkdir()
    config = json.loads((session.files.shapes / QWEN3_8B.target / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": LAYERS}))
    call_transformers(session, "write", folder)

    prompt = random_tokens(PROMPT_TOKENS)
    request = {"prompt": prompt, "max_tokens": ANSWER_TOKENS, "ignore_eos": True, "seed": 0}
    request |= {"temperature": 1, "logprobs": 0, "prompt_logprobs": 0}
    flags = ("--drafter", "none", "--max-model-len", 1024)
    (reply,), log = session.generate("reference", folder, [request], *flags)
    tokens = json.dumps(prompt + reply["token_ids"])
    scores = json.loads(call_transformers(session, "score", folder, tokens).splitlines()[-1])
    shutil.rmtree(folder)

    found = reply["prompt_logprobs"][1:] + reply["token_logprobs"]
    lines = [judge(found, scores["bfloat16"], scores["float32"])]
    return "\n".join(lines + re.findall(r"Loaded .* in [\d.]+ s", log))


def checks(session: Session) -> list[Check]:
    return [Check(f"{LAYERS} layers of Qwen3-8B against transformers", lambda: compare(session))]
