"""The whole program with the CUDA back end, on the emulator of tests/backend/cuda."""

import json
import re
import shlex
import sys

import pytest
from commands import generate, greedy, run
from serving import serve

# Every family, weight format and kind of drafter. A drafter's case checks its target too.
CASES = [
    "glm5_next.mtp",
    "llama.draft-model",
    "llama.eagle",
    "mistral4-nvfp4.eagle",
    "muse_glimmer.assistant",
    "quant-fp8-block",
    "quant-int4-ct",
    "qwen2",
    "qwen3.dflash-zlab",
    "qwen3.dflash2",
    "qwen3.dspark-rnn",
    "qwen3.eagle3-specforge",
    "qwen3.peagle",
    "qwen3_5.mtp",
    "qwen3_5_moe",
    "qwen3_moe",
    "step3p7.mtp",
]


@pytest.fixture
def gpu(monkeypatch):
    """Sets what the emulated GPU is like."""

    def describe(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"OUTRIDER_EMULATED_{name.upper()}", str(value))

    return describe


def findings(program, *arguments, status=0):
    report = json.loads(run(program, "check", *arguments, "--json", status=status).stdout)
    return {finding["subject"]: finding for finding in report["findings"]}


@pytest.mark.parametrize("case", CASES)
def test_conformance(emulated, conformance, case):
    flags = "--flags=--device cuda"
    run(sys.executable, conformance / "run.py", shlex.quote(emulated), case, flags)


def test_auto_takes_the_gpu_and_cpu_leaves_it(emulated, checkpoints, gpu):
    arguments = ["generate", checkpoints / "llama", "--input", "-", "--json"]
    request = json.dumps(greedy([1, 2, 3], 2))
    gpu(unified=1)
    assert "on cuda (emulated GPU" in run(emulated, *arguments, stdin=request).stderr
    assert "on cpu" in run(emulated, *arguments, "--device", "cpu", stdin=request).stderr


def test_without_a_gpu_auto_takes_the_cpu_and_cuda_is_an_error(emulated, checkpoints, gpu):
    gpu(gpus=0)
    assert "--device" not in findings(emulated, checkpoints / "llama")
    with serve(emulated, checkpoints / "llama") as server:
        assert re.search("Serving from the CPU, since .*no GPU", server.log())
    found = findings(emulated, checkpoints / "llama", "--device", "cuda", status=1)
    assert "no GPU" in found["--device"]["message"]


@pytest.mark.parametrize(
    ("settings", "flags", "subject", "words"),
    [
        ({"capability": 75}, [], "--device", "sm_80 or later"),
        ({"mebibytes": 1000}, [], "memory", "has free only"),
        ({"mebibytes": 0}, [], "--device", "out of memory"),
        ({}, ["--gpu-memory-utilization", 0.1], "--gpu-memory-utilization", "may use"),
        ({}, ["-tp", 2], "--tensor-parallel-size", "1 GPU"),
        ({}, ["-dp", 2], "--data-parallel-size", "2 replicas need a GPU each"),
        ({"gpus": 3}, ["-dp", 2, "-tp", 2], "--data-parallel-size", "4 ranks of all replicas"),
    ],
)
def test_a_gpu_that_will_not_do(emulated, checkpoints, gpu, settings, flags, subject, words):
    gpu(**settings)
    arguments = [checkpoints / "llama", *flags]
    for device in ("auto", "cuda"):
        error = findings(emulated, *arguments, "--device", device, status=1)[subject]
        assert words in error["message"] and "--device cpu" in error["fix"]
    assert subject not in findings(emulated, *arguments, "--device", "cpu")


def test_replicas_on_two_gpus_give_the_same_bits(emulated, checkpoints, gpu):
    gpu(gpus=2)
    request = greedy([[5, 6, 7], [8, 9]], 4, logprobs=0)
    replies = []
    for replicas in ("1", "2"):
        with serve(emulated, checkpoints / "llama", "-dp", replicas) as server:
            replies.append([choice["logprobs"] for choice in server.complete(**request)["choices"]])
            assert server.log().count("on cuda") == int(replicas)
    assert replies[0] == replies[1]


def test_steps_shrink_to_fit_the_gpu(emulated, checkpoints):
    flags = ["--device", "cuda", "--max-num-batched-tokens", 16384]
    found = findings(emulated, checkpoints / "llama", *flags)
    assert [finding["severity"] for finding in found.values()] == ["note"]
    assert "room for steps of" in found["--max-num-batched-tokens"]["message"]


def test_caches_must_fit_the_gpu(emulated, checkpoints):
    found = findings(emulated, checkpoints / "llama", "--kv-cache-memory", "7G", status=1)
    assert "free beside the weights" in found["--kv-cache-memory"]["message"]


def test_unified_memory_is_sized_from_the_host(emulated, checkpoints, gpu):
    gpu(mebibytes=16, unified=1)  # all that CUDA would call free beside a full page cache
    assert "memory" not in findings(emulated, checkpoints / "llama", "--device", "cuda")


def test_a_broken_kernel_stops_the_start(emulated, checkpoints, gpu):
    gpu(fault="norm")
    done = run(emulated, "generate", checkpoints / "llama", "--input", "-", stdin="{}", status=1)
    assert "kernel 'norm'" in done.stderr and "--device cpu" in done.stderr


def test_a_start_goes_on_without_graphs_that_do_not_work(emulated, checkpoints, gpu):
    arguments = ["generate", checkpoints / "llama", "--input", "-", "--json"]
    request = json.dumps(greedy([1, 2, 3], 6))
    expected = json.loads(run(emulated, *arguments, stdin=request).stdout)
    gpu(fault="graphs")
    done = run(emulated, *arguments, stdin=request)
    assert "It passes without graphs and overlap" in done.stderr
    assert json.loads(done.stdout)["token_ids"] == expected["token_ids"]


def test_a_fault_that_loses_the_gpu_names_the_switches(emulated, checkpoints, gpu, monkeypatch):
    arguments = ["generate", checkpoints / "llama", "--input", "-"]
    request = json.dumps(greedy([1, 2, 3], 1))
    gpu(fault="overlap")
    done = run(emulated, *arguments, stdin=request, status=1)
    advice = re.search(r"Start again with (\w+)=([\w,]+), or", done.stderr)
    monkeypatch.setenv(*advice.groups())
    run(emulated, *arguments, stdin=request)


def resized(checkpoints, name, folder, **sizes):
    """A model for dummy weights, with other sizes in its config."""
    config = json.loads((checkpoints / name / "config.json").read_text())
    section = config.get("text_config", config)
    assert sizes.keys() <= section.keys()
    section.update(sizes)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("model", "sizes", "words"),
    [
        ("qwen3", {"head_dim": 2048}, "keys of 2048"),
        ("qwen3_5", {"linear_key_head_dim": 1024}, "linear attention with keys of 1024"),
        ("glm5_next", {"index_n_heads": 2048}, "an indexer with 2048 heads"),
        ("qwen3_5", {"linear_conv_kernel_dim": 1024}, "the kernel convolve"),
    ],
)
def test_a_size_that_no_kernel_takes_is_a_finding(
    emulated, checkpoints, tmp_path, model, sizes, words
):
    arguments = [resized(checkpoints, model, tmp_path, **sizes), "--load-format", "dummy"]
    error = findings(emulated, *arguments, "--max-model-len", 64, status=1)["--device"]
    assert words in error["message"] and "--device cpu" in error["fix"]
    assert "--device" not in findings(emulated, *arguments, "--device", "cpu")


def test_the_sizes_that_fit_depend_on_the_gpu(emulated, checkpoints, tmp_path, gpu, monkeypatch):
    arguments = [resized(checkpoints, "qwen3", tmp_path, head_dim=512), "--load-format", "dummy"]
    gpu(shared_kib=227)
    assert "--device" not in findings(emulated, *arguments)
    monkeypatch.setenv("OUTRIDER_CUDA_IMITATE", "dgx-spark")
    assert "too wide" in findings(emulated, *arguments, status=1)["--device"]["message"]


def test_sizes_are_checked_without_the_other_ranks(emulated, checkpoints, gpu):
    gpu(gpus=2)
    assert "--device" not in findings(emulated, checkpoints / "qwen3_5_moe", "-tp", 2)


def test_a_drafters_size_is_blamed_on_the_drafter(emulated, checkpoints, tmp_path):
    drafter = resized(checkpoints, "qwen3", tmp_path, head_dim=2048)
    flags = ["--load-format", "dummy", "--drafter", drafter]
    error = findings(emulated, checkpoints / "qwen3", *flags, status=1)["--device"]
    assert error["file"] == str(drafter) and "--drafter none" in error["fix"]


def test_a_profile_counts_every_kernel_and_changes_no_bit(
    emulated, checkpoints, tmp_path, monkeypatch
):
    def profile(tokens):
        path = tmp_path / f"{tokens}.jsonl"
        monkeypatch.setenv("OUTRIDER_CUDA_PROFILE", str(path))
        (reply,) = generate(emulated, model, [greedy([5, 6, 7], tokens, logprobs=0)])
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        return reply, sum(line["launches"] for line in lines if line["kernel"] == "embed")

    model = checkpoints / "llama"
    (expected,) = generate(emulated, model, [greedy([5, 6, 7], 1, logprobs=0)])
    (reply, one_step), (_, three_steps) = profile(1), profile(3)
    assert reply["token_logprobs"] == expected["token_logprobs"]
    assert three_steps == one_step + 2
    monkeypatch.setenv("OUTRIDER_CUDA_PROFILE", str(tmp_path))
    done = run(emulated, "generate", model, "--input", "-", stdin="{}", status=1)
    assert "OUTRIDER_CUDA_PROFILE" in done.stderr


def test_graphs_and_the_size_of_the_gpu_change_no_bit(emulated, checkpoints, gpu, monkeypatch):
    def tokens_and_logprobs():
        requests = [greedy([5, 6, 7], 8, logprobs=0)]
        (reply,) = generate(emulated, checkpoints / "qwen3", requests, "--drafter", "none")
        return reply["token_ids"], reply["token_logprobs"]

    expected = tokens_and_logprobs()
    gpu(sms=132)
    monkeypatch.setenv("OUTRIDER_CUDA_DISABLE", "graphs,pool")
    assert tokens_and_logprobs() == expected
