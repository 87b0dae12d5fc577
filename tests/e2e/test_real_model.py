"""The real SmolLM2-135M-Instruct (257 MiB, downloaded once) against transformers."""

import json
import re
import subprocess

import pytest

HUB_IS_OUT_OF_REACH = re.compile(r"cannot be fetched from|HF_HUB_OFFLINE|\(HTTP 40[134]\)")


@pytest.mark.parametrize("drafter", ["none", "ngram"])
def test_gives_the_prompt_ids_and_greedy_tokens_of_transformers(outrider, conformance, drafter):
    recorded = json.loads((conformance / "smollm2.json").read_text())
    settings = {"temperature": 0, "ignore_eos": True, "logprobs": True}
    requests = "\n".join(
        json.dumps({"messages": r["messages"], "max_tokens": len(r["token_ids"]), **settings})
        for r in recorded["requests"]
    )
    command = [outrider, "generate", recorded["model"], "--revision", recorded["revision"]]
    command += ["--dtype", "float32", "--drafter", drafter, "--input", "-", "--json"]
    done = subprocess.run(command, input=requests, capture_output=True, text=True, check=False)
    if done.returncode == 1 and HUB_IS_OUT_OF_REACH.search(done.stdout + done.stderr):
        pytest.skip(f"the model cannot be downloaded: {done.stderr}")
    assert done.returncode == 0, done.stdout + done.stderr

    replies = [json.loads(line) for line in done.stdout.split("\n") if line]
    for expected, reply in zip(recorded["requests"], replies, strict=True):
        assert reply["prompt_token_ids"] == expected["prompt_token_ids"]
        assert reply["token_ids"] == expected["token_ids"]
        assert reply["token_logprobs"] == pytest.approx(expected["token_logprobs"], abs=2e-3)
