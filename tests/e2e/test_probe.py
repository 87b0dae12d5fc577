"""`check --probe`, on drafters that feel a wrong reading, and the flags that it suggests."""

import json

import pytest
from commands import as_lines, generate, greedy, run
from editable import Editable

EAGLE_TAPS = "eagle_aux_hidden_state_layer_ids"


@pytest.fixture
def fitted(conformance):
    return conformance / "probe/checkpoints"


def probe(outrider, target, drafter, *flags, stdin="", status=0):
    arguments = ["check", target, "--drafter", drafter, "--probe", "--json", "--threads", 1]
    return json.loads(run(outrider, *arguments, *flags, stdin=stdin, status=status).stdout)


def planted(source, folder, changes):
    drafter = Editable(source, folder / "drafter")
    for key, value in changes.items():
        drafter.set(key, value)
        if value is None:
            del drafter.config[key]
    return drafter.save()


def warnings(report):
    return {f["subject"]: f for f in report["findings"] if f["severity"] == "warning"}


def case_requests(conformance, name):
    """The answers that a conformance drafter has learned by heart."""
    requests = json.loads((conformance / "cases" / f"{name}.json").read_text())["requests"]
    return [greedy(request["prompt"], len(request["token_ids"])) for request in requests]


def speculation(outrider, target, drafter, requests, *flags):
    flags = ["--drafter", drafter, "--draft-policy", "chain", "--trace", "--threads", 1, *flags]
    return [reply["speculation"] for reply in generate(outrider, target, requests, *flags)]


@pytest.mark.parametrize("kind", ["eagle3", "dflash", "dspark"])
def test_a_sound_drafter_gets_no_suggestion(outrider, fitted, kind):
    report = probe(outrider, fitted / "lagged", fitted / f"lagged.{kind}")
    assert list(warnings(report)) == ["tokenizer.json"]
    result = report["probe"]
    assert (result["source"], result["best"], result["flags"]) == ("random tokens", 0, [])
    assert result["given"]["taps"] == report["drafter"]["taps"]
    assert result["readings"][0]["first_draft_acceptance"] > 0.7
    assert len(result["readings"]) > 5


@pytest.mark.parametrize(
    ("kind", "changes", "expected"),
    [
        ("eagle3", {EAGLE_TAPS: [1, 2, 4]}, "--drafter-taps 2,3,5"),
        ("eagle3", {EAGLE_TAPS: [3, 4, 6]}, "--drafter-taps 2,3,5"),
        ("eagle3", {"norm_output": None}, "--drafter-norm-output true"),
        ("eagle3", {"rope_theta": None}, "--drafter-rope-theta 500"),
        ("dflash", {"target_layer_ids": [0, 2]}, "--drafter-taps 2,4"),
        ("dflash", {"target_layer_ids": [2, 4]}, "--drafter-taps 2,4"),
        ("dflash", {"sample_from_anchor": True}, "--drafter-sample-from-anchor false"),
        ("dflash", {"rope_theta": 1e6}, "--drafter-rope-theta 500"),
        ("dspark", {"target_layer_ids": [0, 2]}, "--drafter-taps 2,4"),
        ("dspark", {"target_layer_ids": [2, 4]}, "--drafter-taps 2,4"),
        ("dspark", {"sample_from_anchor": False}, "--drafter-sample-from-anchor true"),
        (
            "dspark",
            {"target_layer_ids": [0, 2], "sample_from_anchor": False},
            "--drafter-taps 2,4 --drafter-sample-from-anchor true",
        ),
        (
            "eagle3",
            {EAGLE_TAPS: [1, 2, 4], "rope_theta": None},
            "--drafter-taps 2,3,5 --drafter-rope-theta 500",
        ),
    ],
    ids=str,
)
def test_a_planted_reading_is_named_and_its_flag_cures_it(
    outrider, fitted, tmp_path, kind, changes, expected
):
    target, sound = fitted / "lagged", fitted / f"lagged.{kind}"
    drafter = planted(sound, tmp_path, changes)
    report = probe(outrider, target, drafter)
    flags = report["probe"]["flags"]
    assert " ".join(flags) == expected
    fixes = [f["fix"] for f in warnings(report).values() if "--drafter-" in f["fix"]]
    assert " ".join(fix.removeprefix("run with ") for fix in fixes) == expected
    assert report["ok"]

    requests = [greedy(list(range(first, first + 16)), 40) for first in (5, 30)]
    wanted = speculation(outrider, target, sound, requests)
    assert speculation(outrider, target, drafter, requests, *flags) == wanted
    assert speculation(outrider, target, drafter, requests) != wanted


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("qwen3.dspark-rnn", {}, ""),
        ("qwen3.dspark-rnn", {"is_causal": True}, "--drafter-causal none"),
        ("llama.eagle3-speculators", {}, ""),
        (
            "llama.eagle3-speculators",
            {"norm_before_residual": False},
            "--drafter-norm-before-residual true",
        ),
    ],
    ids=str,
)
def test_three_prompts_are_enough_for_a_large_gain(
    outrider, conformance, checkpoints, tmp_path, name, changes, expected
):
    drafter = planted(checkpoints / name, tmp_path, changes)
    lines = as_lines(case_requests(conformance, name))
    flags = ["--input", "-", "--dtype", "float32"]
    report = probe(outrider, checkpoints / name.split(".")[0], drafter, *flags, stdin=lines)
    assert " ".join(report["probe"]["flags"]) == expected


def test_a_lead_that_may_be_chance_is_only_a_note(outrider, conformance, checkpoints):
    name = "qwen3.dspark-deepspec"
    lines = as_lines(case_requests(conformance, name))
    flags = ["--input", "-", "--dtype", "float32", "--drafter-taps", "1,3,5"]
    report = probe(outrider, checkpoints / "qwen3", checkpoints / name, *flags, stdin=lines)
    assert report["probe"]["flags"] == []
    [note] = [f for f in report["findings"] if f["subject"] == "--probe"]
    assert note["severity"] == "note" and "taps 2,4,6" in note["message"]


@pytest.mark.parametrize(
    ("target", "drafter", "flag"),
    [
        ("qwen3_5", "mtp", "--drafter-final-norm=false"),
        ("qwen3_5", "mtp", "--drafter-norm-output=false"),
        ("step3p7", "mtp", "--drafter-final-norm=true"),
        ("step3p7", "mtp", "--drafter-norm-output=true"),
        ("llama", "llama.eagle", "--drafter-final-norm=false"),
        ("llama", "llama.eagle", "--drafter-rope-theta=100"),
        ("qwen3", "qwen3.eagle3-norms", "--drafter-final-norm=true"),
    ],
)
def test_a_flag_changes_the_drafts(outrider, checkpoints, target, drafter, flag):
    pair = checkpoints / target, drafter if drafter == "mtp" else checkpoints / drafter
    requests = [greedy(list(range(20, 40)))]
    assert speculation(outrider, *pair, requests, flag) != speculation(outrider, *pair, requests)


@pytest.mark.parametrize("name", ["llama.eagle", "qwen3.dspark-rnn", "step3p7.mtp"])
def test_the_probe_counts_what_the_engine_accepts(outrider, conformance, checkpoints, name):
    """The engine's first round after each start of an answer is one of the probe's rounds."""
    target, _, kind = name.partition(".")
    pair = checkpoints / target, kind if kind == "mtp" else checkpoints / name
    case = json.loads((conformance / "cases" / f"{name}.json").read_text())["requests"][-1]
    prompt, answer = case["prompt"], case["token_ids"][:12]
    flags = ["--draft-policy", "chain", "--dtype", "float32", "--input", "-"]
    result = probe(outrider, *pair, *flags, stdin=as_lines([greedy(prompt, len(answer))]))["probe"]
    assert result["rounds"] == len(answer) - 1

    requests = [greedy(prompt + answer[:done], 8) for done in range(len(answer) - 1)]
    replies = speculation(outrider, *pair, requests, "--dtype", "float32")
    accepted = [
        min(reply["trace"][0]["accepted"], len(answer) - 1 - done)
        for done, reply in enumerate(replies)
    ]
    assert sum(accepted) > 0
    assert result["readings"][0]["accepted_per_round"] == sum(accepted) / len(accepted)


def test_a_draft_model_is_measured_on_the_built_in_prompts(outrider, checkpoints):
    llama = checkpoints / "llama"
    flags = ["--draft-policy", "chain", "--dtype", "float32", "--max-tokens", 8]
    result = probe(outrider, llama, llama, *flags)["probe"]
    assert result["source"] == "built-in"
    assert [reading["first_draft_acceptance"] for reading in result["readings"]] == [1]


def test_only_a_requests_prompt_and_length_count(outrider, fitted):
    request = {"prompt": [5, 6, 7], "min_tokens": 4, "max_completion_tokens": None}
    pair = fitted / "lagged", fitted / "lagged.eagle3"
    assert probe(outrider, *pair, "--input", "-", stdin=as_lines([request]))["probe"]["rounds"] > 16


def test_a_useless_drafter_gets_a_warning_and_no_flag(outrider, fitted, tmp_path):
    drafter = Editable(fitted / "lagged.dflash", tmp_path / "drafter")
    drafter.tensors["fc.weight"][2] = bytes(32 * 64 * 2)
    report = probe(outrider, fitted / "lagged", drafter.save(), "--max-tokens", 24)
    assert "near zero" in warnings(report)["acceptance"]["message"]
    assert report["probe"]["flags"] == []


def test_the_text_report_has_the_table_and_the_flag(outrider, fitted, tmp_path):
    drafter = planted(fitted / "lagged.dflash", tmp_path, {"target_layer_ids": [0, 2]})
    arguments = ["check", fitted / "lagged", "--drafter", drafter, "--threads", 1]
    text = run(outrider, *arguments, "--probe").stdout
    assert "as given: taps 1,3," in text
    assert "taps 2,4  <- best" in text
    assert "Fix: run with --drafter-taps 2,4\n" in text
    assert "probe" not in json.loads(run(outrider, *arguments, "--json").stdout)


def test_what_cannot_be_probed_is_a_finding(outrider, checkpoints, fitted):
    target, drafter = fitted / "lagged", fitted / "lagged.dflash"

    def reason(*arguments, **options):
        report = probe(outrider, target, *arguments, **options)
        assert report["probe"] is None
        return next(f["message"] for f in report["findings"] if f["subject"] == "--probe")

    assert "no drafter" in reason("ngram")
    assert "cannot be loaded" in reason(checkpoints / "llama.eagle", status=1)
    assert "too few" in reason(drafter, "--max-tokens", 1)
    lines = as_lines([greedy([1, 2]), greedy([9999])])
    assert "line 2" in reason(drafter, "--input", "-", stdin=lines, status=1)
    assert "add --probe" in run(outrider, "check", target, "--input", "-", status=2).stderr


@pytest.mark.parametrize(
    ("target", "drafter", "flag", "value"),
    [
        ("lagged", "lagged.eagle3", "--drafter-causal", "all"),
        ("lagged", "lagged.dflash", "--drafter-norm-output", "true"),
        ("lagged", "lagged.dflash", "--drafter-final-norm", "true"),
        ("llama", "llama.draft-model", "--drafter-taps", "1,2"),
        ("llama", None, "--drafter-rope-theta", "10000"),
    ],
)
def test_a_setting_that_the_drafter_lacks_is_refused(
    outrider, checkpoints, fitted, target, drafter, flag, value
):
    folder = fitted if target == "lagged" else checkpoints
    named = ["--drafter", folder / drafter] if drafter else []
    done = run(outrider, "check", folder / target, *named, flag, value, "--json", status=1)
    findings = json.loads(done.stdout)["findings"]
    assert [f["subject"] for f in findings if f["severity"] == "error"] == [flag]


def test_two_ranks_find_the_same_reading(outrider, fitted, tmp_path):
    drafter = planted(fitted / "lagged.dflash", tmp_path, {"target_layer_ids": [0, 2]})
    report = probe(outrider, fitted / "lagged", drafter, "--tensor-parallel-size", 2)
    assert report["probe"]["flags"] == ["--drafter-taps", "2,4"]
