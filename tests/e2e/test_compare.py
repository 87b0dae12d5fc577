"""`compare`, and its report. oracle/comparisons.py made the expected figures."""

import json
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from commands import as_lines, generate, greedy, run

CASES = json.loads((Path(__file__).parents[1] / "conformance/comparisons.json").read_text())
REQUESTS = [greedy([5, 6, 7], 20), greedy(list(range(20, 60)), 12)]


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """The folder for temporary files, which every test must leave empty."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def llama(checkpoints):
    return checkpoints / "llama"


@pytest.fixture
def copy(llama, tmp_path):
    return shutil.copytree(llama, tmp_path / "copy")


def compare(program, *arguments, requests=REQUESTS):
    done = run(program, "compare", *arguments, "--input", "-", "--json", stdin=as_lines(requests))
    return json.loads(done.stdout)


def refusal(program, *arguments, requests=REQUESTS, status=1):
    arguments = ["compare", *arguments, "--input", "-"]
    message = run(program, *arguments, stdin=as_lines(requests), status=status).stderr
    assert "Loaded" not in message
    return message


def edit_json(file, edit):
    content = json.loads(file.read_text())
    edit(content)
    file.write_text(json.dumps(content))


def drop_bits(file, bits):
    content = bytearray(file.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    content[start::2] = content[start::2].translate(bytes(b >> bits << bits for b in range(256)))
    file.write_bytes(content)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["model"])
@pytest.mark.parametrize("drafts", [False, True])
def test_figures_equal_pytorchs(outrider, checkpoints, tmp_path, case, drafts):
    model = checkpoints / case["model"]
    other = shutil.copytree(checkpoints / case["other"], tmp_path / "other")
    drop_bits(other / "model.safetensors", case["dropped_bits"])
    flags = ["--dtype", "float32", "--max-num-seqs", 3, "--drafter", model if drafts else "none"]
    requests = [greedy(**request) for request in case["requests"]]
    found = compare(outrider, model, other, *flags, requests=requests)

    groups = zip(
        [found, *found["by_category"], *found["by_position"]],
        [case["overall"], *case["by_category"], *case["by_position"]],
        strict=True,
    )
    for group, expected in groups:
        for key, value in expected.items():
            tolerance = {"rel" if "perplexity" in key else "abs": 1e-4}
            assert group[key] == pytest.approx(value, **tolerance), key
    assert found["kl_interval"] == pytest.approx(case["kl_interval"], abs=1e-4)
    if drafts:
        assert found["model"]["speculation"]["tokens_per_round"] == 4
        kept = found["other"]["speculation"]["acceptance_by_depth"]
        assert kept == pytest.approx(case["acceptance_by_depth"])


@pytest.mark.parametrize(
    ("name", "drafter"),
    [("llama", "llama.eagle3-flat"), ("qwen3", "qwen3.dflash-zlab"), ("qwen3_5", None)],
)
def test_a_model_against_itself_gives_exactly_zero(outrider, checkpoints, name, drafter):
    model = checkpoints / name
    requests = [
        *REQUESTS,
        {"prompt": ["one", "two"], "n": 2, "temperature": 1, "presence_penalty": 1, "stop": "e"},
    ]
    flags = ["--drafter", checkpoints / drafter] if drafter else []
    found = compare(outrider, model, model, *flags, requests=requests)
    assert (found["kl_mean"], found["kl_max"], found["top1_agreement"]) == (0, 0, 1)
    assert found["prompts"] == 4
    assert found["model"]["speculation"]["rounds"] > 0
    assert found["model"] == found["other"]


def test_both_models_draft_within_a_grammar(outrider, llama):
    slow = {"regex": "([a-z ]{1,8}){1,30}[0-9]"}  # a server would not wait for its drafts' masks
    requests = [
        {"prompt": [9], "max_tokens": 30, "structured_outputs": {"regex": "[a-f]{9} [0-9]+"}},
        {"prompt": [9], "max_tokens": 30, "structured_outputs": slow},
    ]
    found = compare(outrider, llama, llama, "--drafter", llama, requests=requests)
    assert found["kl_max"] == 0
    assert found["model"]["speculation"]["tokens_per_round"] > 3.5
    assert found["model"] == found["other"]


def test_a_warning_is_given_once_and_before_loading(outrider, checkpoints, llama):
    flags = ["--drafter", checkpoints / "llama.eagle3-flat", "--max-tokens", 1, "--num-prompts", 1]
    log = run(outrider, "compare", llama, llama, *flags).stderr
    assert log.count("names no taps") == 1
    assert log.index("names no taps") < log.index("Loaded")


def test_two_ranks_report_the_whole_model(outrider, llama):
    one, two = (compare(outrider, llama, llama, "-tp", n, "--threads", 1) for n in (1, 2))
    assert two["kl_max"] == 0
    assert two["model"] == one["model"]


def test_a_report_never_replaces_the_prompts(outrider, llama, tmp_path):
    file = tmp_path / "prompts.jsonl"
    file.write_text(as_lines(REQUESTS))
    flags = ["--input", file, "--report", f"{tmp_path}/./prompts.jsonl"]
    assert "would overwrite" in run(outrider, "compare", llama, llama, *flags, status=2).stderr
    assert file.read_text() == as_lines(REQUESTS)


def test_acceptance_on_the_first_model_is_what_generate_finds(outrider, checkpoints, llama):
    flags = ["--drafter", checkpoints / "llama.eagle3-flat", "--draft-policy", "chain"]
    replies = generate(outrider, llama, REQUESTS, *flags)
    found = compare(outrider, llama, "--quantization", "int4", *flags)["model"]["speculation"]
    for key in ("rounds", "drafted", "accepted"):
        assert found[key] == sum(reply["speculation"][key] for reply in replies)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--quantization int4", [None, "int4"]),
        ("--other-quantization int8", [None, "int8"]),
        ("--model-quantization int8", ["int8", None]),
        ("--quantization int8 --other-quantization int4", ["int8", "int4"]),
        ("--quantization int8 --quantization int4", ["int8", "int4"]),
    ],
)
def test_each_quantisation_goes_to_one_model(outrider, llama, flags, expected):
    found = compare(outrider, llama, llama, *flags.split())
    assert [found[side]["quantization"] for side in ("model", "other")] == expected
    assert found["kl_mean"] > 0


def test_a_shorter_context_or_more_padding_in_the_other_works(outrider, llama, copy):
    edit_json(copy / "config.json", lambda c: c.update(max_position_embeddings=44, vocab_size=576))
    found = compare(outrider, llama, copy, "--load-format", "dummy")
    assert found["tokens"] == 20 + 4
    assert compare(outrider, copy, llama, "--load-format", "dummy")["tokens"] > 0


def test_another_tokenizer_is_refused(outrider, llama, copy):
    def swap(tokenizer):
        vocabulary = tokenizer["model"]["vocab"]
        vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]

    edit_json(copy / "tokenizer.json", swap)
    assert "the tokenizers differ" in refusal(outrider, llama, copy)


def test_faults_are_named_before_loading(outrider, llama, copy, tmp_path, monkeypatch):
    assert "OTHER" in refusal(outrider, llama, status=2)
    assert "line 3" in refusal(outrider, llama, llama, requests=[*REQUESTS, greedy([99999])])
    assert "absent" in refusal(outrider, llama, llama, "--report", tmp_path / "absent/page.html")
    (copy / "model.safetensors").write_bytes(b"")
    assert "copy/model.safetensors" in refusal(outrider, llama, copy, "--report", tmp_path / "page")
    assert not (tmp_path / "page").exists()

    vast = {"vocab_size": 2**22, "max_position_embeddings": 2**20}
    flags = ["--load-format", "dummy", "--hf-overrides", json.dumps(vast)]
    message = refusal(outrider, llama, llama, *flags, requests=[greedy([1], 10**5)] * 1000)
    assert "there is room for" in message
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    assert "TMPDIR" in refusal(outrider, llama, llama)


def test_a_kill_leaves_no_file(outrider, llama, temporary):
    command = [outrider, "compare", llama, llama, "--input", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(as_lines([greedy([1], 200)] * 500).encode())
        process.stdin.close()
        assert any(b"Loaded" in line for line in process.stderr)
        files = [str(link.readlink()) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
        process.kill()
    assert any(file.startswith(str(temporary)) for file in files)


@pytest.mark.usefixtures("true_memory")
def test_memory_does_not_grow_with_the_prompts(outrider, llama):
    def peak(count):
        requests = [greedy([i % 500], 4, category=i, padding="x" * 10_000) for i in range(count)]
        found = compare(outrider, llama, llama, requests=requests)
        assert len(found["by_category"]) == 65
        return found["peak_memory_bytes"]

    assert peak(500) - peak(100) < 2 * 2**20  # the added logits take 3 MB, and the prompts 4


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("command", ["compare", "bench"])
def test_a_report_is_self_contained_and_keeps_text_as_text(outrider, llama, copy, command):
    words = '<img src=x> & "it\'s" <script>'
    model = copy.rename(copy.with_name(words))
    file = model / "report.html"
    brief = ["--drafter", "ngram", "--parts", "plain,speculative,rows", "--rows", 2]
    flags = ["--quantization", "int8"] if command == "compare" else brief
    requests = as_lines(request | {"category": words + "\x1b"} for request in REQUESTS)
    arguments = [command, model, "--drafter", model, *flags, "--input", "-", "--report", file]
    text = run(outrider, *arguments, stdin=requests).stdout
    assert "Tokens per round" in text
    assert "\x1b" not in text

    page = Page(file)
    assert words in page.text
    assert {"svg", "polyline", "table"} <= page.tags
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}
