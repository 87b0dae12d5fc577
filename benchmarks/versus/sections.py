"""What is measured. Each section is a method, and its docstring is its title."""

import argparse
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from versus import divergence, load, models, prompts
from versus.ours import PLAIN, Outrider
from versus.peer import LlamaCpp, Setup
from versus.process import BenchmarkError, Json
from versus.store import Row, Store
from versus.tuning import CONTEXT, Tuner

NAMES = [
    *("plain", "mixed", "edits", "sampled", "int8", "serving", "prefix"),
    *("useless", "crowd", "moe", "long", "dflash", "identical", "quality"),
]

SPEED = "tokens/s"
PREFILL_TOKENS = 128
FORMATS = {"int8": "Q8_0", "int4": "Q4_0"}
DUMMY = ("--load-format", "dummy")
BOTH = ("--parts", "plain,speculative")


def quantised(name: str) -> list[str]:
    return ["--quantization", name]


class Sections:
    def __init__(self, options: argparse.Namespace, cache: Path, store: Store) -> None:
        self._options = options
        self._cache = cache
        self._store = store
        self._target = models.folder_of(options.target)
        self._drafter = models.folder_of(options.drafter)
        self._drafted = ["--drafter", self._drafter]
        self._peer = LlamaCpp(cache, self._target, self._drafter, options.threads, store)
        self._tuner = Tuner(self._peer, options.short_tokens, options.repeats)

    @functools.cached_property
    def _ours(self) -> Outrider:
        return Outrider(self._options.program, self._options.threads, self._store)

    def prepare(self) -> None:
        self._peer.prepare()
        self._useless_drafter()

    def _useless_drafter(self) -> Path:
        return models.scrambled(self._drafter, self._cache / f"scrambled-{self._drafter.name}")

    def _requests(self, file: Path) -> list[Json]:
        return prompts.from_file(file, self._options.prompts, self._options.tokens)

    def _probe(self, file: Path) -> list[Json]:
        return prompts.from_file(file, self._options.probe_prompts, self._options.probe_tokens)

    def _random_prompt(self, tokens: int = CONTEXT) -> list[object]:
        sizes = ["--prompt-tokens", tokens, "--max-tokens", self._options.short_tokens]
        return [*sizes, "--num-prompts", 1]

    def _our_plain(self, label: str, flags: Sequence[object] = ()) -> Json:
        parts = ["--parts", "plain,bandwidth", *self._random_prompt()]
        return self._ours.bench(f"decode: {label}", self._target, [*PLAIN, *parts, *flags])

    def _our_passes(self, label: str, model: object, flags: Sequence[object]) -> Json:
        rows = ["--rows", "8,16", "--context", CONTEXT, "--repeats", self._options.repeats]
        return self._ours.bench(label, model, [*PLAIN, *rows, *flags])

    def _our_drafted(self, file: Path, flags: Sequence[object] = ()) -> Json:
        label = " ".join(map(str, [file.stem, *flags]))
        everything = [*self._drafted, "--parts", "speculative", *flags]
        figures = self._ours.bench(label, self._target, everything, self._requests(file))
        drafted: Json = figures["speculative"]
        return drafted

    def _peer_drafted(self) -> Setup:
        probe = self._probe(self._options.mixed)
        return self._tuner.with_drafter(self._tuner.fastest_overall(), probe)

    def _beside_peer(self, label: str, file: Path, setup: Setup, flags: list[str]) -> list[Row]:
        ours = self._our_drafted(file, flags)
        peer = self._peer.decode_speed(setup, file.stem, self._requests(file))
        plain = self._our_plain(" ".join(flags) or "BF16", flags)["plain"]["tokens_per_second"]
        size = f"{ours['requests']} prompts, up to {self._options.tokens} tokens each"
        return [
            Row(label, SPEED, ours["tokens_per_second"], peer, f"{size}; llama.cpp: {setup}"),
            Row("Against our plain decoding", "times", ours["tokens_per_second"] / plain),
            Row("Tokens per step", "tokens", ours["tokens_per_step"]),
        ]

    def plain(self) -> list[Row]:
        """Plain decoding"""
        tuner = self._tuner
        ours = self._our_plain("BF16")
        parts = ["--parts", "prefill,rows", "--prefill-tokens", PREFILL_TOKENS]
        passes = self._our_passes("prefill and rows", self._target, parts)
        decoder = max(tuner.full_precision(), key=tuner.decode_speed)
        reader = max(tuner.full_precision(), key=lambda s: tuner.prefill_speed(s, PREFILL_TOKENS))
        speeds = (ours["plain"]["tokens_per_second"], tuner.decode_speed(decoder))
        bandwidth = ours["bandwidth"]["read_bytes_per_second"]
        shares = [100 * s * ours["bandwidth"]["bytes_per_token"] / bandwidth for s in speeds]

        rows = [Row("Plain, BF16", SPEED, *speeds, f"llama.cpp: {decoder.format}")]
        for name, form in FORMATS.items():
            speed = self._our_plain(" ".join(quantised(name)), quantised(name))["plain"]
            peer = tuner.decode_speed(tuner.plain(form))
            note = f"llama.cpp: {form}"
            rows.append(Row(f"Plain, {name}", SPEED, speed["tokens_per_second"], peer, note))
        prefill = passes["prefill"]["tokens_per_second"]
        peer = tuner.prefill_speed(reader, PREFILL_TOKENS)
        note = f"llama.cpp: {reader.format}"
        rows.append(Row(f"Prefill, {PREFILL_TOKENS} tokens", SPEED, prefill, peer, note))
        note = f"of {bandwidth / 1e9:.1f} GB/s"
        rows.append(Row("Read bandwidth reached, BF16", "%", shares[0], shares[1], note))
        for cost in passes["rows"]["costs"][1:]:
            setup = tuner.fastest_at(cost["rows"])
            peer = tuner.pass_seconds(setup, cost["rows"]) / tuner.pass_seconds(setup, 1)
            note = f"llama.cpp: {setup.format}, with logits for the last row only"
            rows.append(
                Row(f"Cost of {cost['rows']} rows", "steps", cost["plain_steps"], peer, note)
            )
        memory = ours["peak_memory_bytes"] / ours["weight_bytes"]
        return [*rows, Row("Peak memory", "times the weights", memory)]

    def mixed(self) -> list[Row]:
        """Maths, code and chat, with the drafter"""
        return self._beside_peer("Mixed, BF16", self._options.mixed, self._peer_drafted(), [])

    def edits(self) -> list[Row]:
        """Editing, with the drafter"""
        setup = self._tuner.for_editing(self._peer_drafted(), self._probe(self._options.edits))
        return self._beside_peer("Editing, BF16", self._options.edits, setup, [])

    def sampled(self) -> list[Row]:
        """Sampling at temperature 0.8"""
        gains = []
        for flags in ([], ["--temperature", "0.8"]):
            plain = self._our_plain(" ".join(flags) or "BF16", flags)["plain"]
            drafted = self._our_drafted(self._options.mixed, flags)
            gains.append(drafted["tokens_per_second"] / plain["tokens_per_second"])
        return [
            Row("Against our plain decoding", "times", gains[1]),
            Row("Share of the greedy speed-up", "%", 100 * gains[1] / gains[0]),
        ]

    def int8(self) -> list[Row]:
        """An 8-bit target, with the drafter"""
        base = replace(self._peer_drafted(), format=FORMATS["int8"])
        setup = self._tuner.with_length(base, self._probe(self._options.mixed))
        return self._beside_peer("Mixed, int8", self._options.mixed, setup, quantised("int8"))

    def serving(self) -> list[Row]:
        """Servers under load, prefill included"""
        rows = []
        for clients in self._options.clients:
            requests = prompts.short(max(clients, 2), self._options.short_tokens)
            peers = {}
            for mode, flags, setup in [
                ("plain", PLAIN, self._tuner.fastest_overall()),
                ("drafted", self._drafted, self._peer_drafted()),
            ]:
                label = f"Serving {clients} at once, {mode}"
                ours = (self._ours.command("serve", self._target, flags), requests, clients)
                peer = (self._peer.server_command(setup, clients), requests, clients)
                found = self._ours.measure(label, ours, functools.partial(load.throughput, *ours))
                rival = self._peer.measure(label, peer, functools.partial(load.throughput, *peer))
                # Where drafting slows llama.cpp down, its users would turn it off.
                peers[setup] = rival["throughput"]
                best = max(peers, key=peers.__getitem__)
                rows.append(
                    Row(label, SPEED, found["throughput"], peers[best], f"llama.cpp: {best}")
                )
        return rows

    def prefix(self) -> list[Row]:
        """A repeated prompt"""
        length = self._options.prefix_tokens
        # A suffix match would find the first answer, and hide what the drafter does.
        flags = [*self._drafted, "--draft-policy", "chain"]
        command = self._ours.command("serve", self._target, flags)
        inputs = (command, self._text().read_text(), length, self._options.short_tokens)
        found = self._ours.measure("repeated prompt", inputs, lambda: load.repeated_prompt(*inputs))
        cold, cached = (found[name]["seconds"] for name in ("cold", "cached"))
        size = f"{found['cold']['usage']['prompt_tokens']} tokens; {cold:.1f} s when cold"
        rows = [Row("First token, cached", "% of the cold time", 100 * cached / cold, note=size)]
        for name in ("cold", "cached"):
            rounds = found[name]["metrics"]["speculative_decoding"]
            rows.append(
                Row(f"Tokens per round, {name}", "tokens", rounds["mean_acceptance_length"])
            )
        return rows

    def _against_plain(
        self, label: str, model: Path, flags: Sequence[object], requests: Sequence[Json] = ()
    ) -> Row:
        figures = self._ours.bench(label, model, [*BOTH, *flags], requests)
        return Row(label, "% of our plain speed", 100 * figures["speedup"])

    def useless(self) -> list[Row]:
        """A drafter that is always wrong"""
        flags = ["--drafter", self._useless_drafter(), "--no-suffix-drafts"]
        requests = prompts.short(1, self._options.tokens)
        return [self._against_plain("A useless drafter", self._target, flags, requests)]

    def crowd(self) -> list[Row]:
        """Many requests at once, with the drafter"""
        return [
            self._against_plain(
                f"{count} at once",
                self._target,
                [*self._drafted, "--concurrency", count],
                prompts.short(count, self._options.short_tokens),
            )
            for count in self._options.crowds
        ]

    def moe(self) -> list[Row]:
        """A mixture of experts, with dummy weights and so a useless drafter"""
        target = models.config_only(self._cache / "moe-target", models.MOE_TARGET)
        drafter = models.config_only(self._cache / "moe-drafter", models.MOE_DRAFTER)
        flags = [*DUMMY, "--drafter", drafter, "--no-suffix-drafts"]
        flags += ["--num-prompts", 2, "--max-tokens", self._options.tokens]
        return [self._against_plain("Four layers of Qwen3-30B-A3B's shape", target, flags)]

    def long(self) -> list[Row]:
        """A long prompt, with the drafter"""
        command = self._ours.command("serve", self._target, self._drafted)
        length = self._options.long_tokens
        inputs = (command, self._text().read_text(), length, self._options.tokens)
        found = self._ours.measure("long prompt", inputs, lambda: load.long_prompt(*inputs))
        share = 100 * found["plain"]["seconds"] / found["drafted"]["seconds"]
        note = f"plain: {self._options.tokens / found['plain']['seconds']:.1f} tokens/s"
        label = f"After {found['plain']['usage']['prompt_tokens']} tokens"
        return [Row(label, "% of our plain speed", share, note=note)]

    def dflash(self) -> list[Row]:
        """A DFlash round, with dummy weights"""
        target = self._options.dflash_target
        costs = self._our_passes("dflash rows", target, [*DUMMY, "--parts", "rows"])["rows"][
            "costs"
        ]
        step, _, verify = (cost["seconds"] for cost in costs)
        rows = [Row("A plain step", "ms", 1e3 * step)]
        rows += [Row(f"Verifying {c['rows']} rows", "ms", 1e3 * c["seconds"]) for c in costs[1:]]
        flags = [*DUMMY, "--drafter", self._options.dflash_drafter, "--no-suffix-drafts"]
        flags += ["--parts", "speculative", *self._random_prompt(), "--max-tokens", 12]
        rounds = {}
        for policy in ("chain", "auto"):
            figures = self._ours.bench(
                f"dflash {policy}", target, [*flags, "--draft-policy", policy]
            )
            if "round" not in figures["speculative"]:
                raise BenchmarkError(f"the drafter never ran under --draft-policy {policy}")
            rounds[policy] = figures["speculative"]["round"]
        chain, drafter = rounds["chain"], rounds["auto"]["drafter_seconds"]
        whole = (drafter + verify + chain["other_seconds"]) / step
        return [
            *rows,
            Row("The drafter's pass, as stored", "ms", 1e3 * chain["drafter_seconds"]),
            Row("The drafter's pass, quantised", "ms", 1e3 * drafter),
            Row("Everything else", "% of a round", 100 * chain["other_seconds"] / chain["seconds"]),
            Row("A whole round", "steps", whole, note="quantised drafter + 16 rows + the rest"),
        ]

    def identical(self) -> list[Row]:
        """The timed answers against plain decoding"""
        mixed, edits = self._options.mixed, self._options.edits
        rows = []
        for label, file, flags in [
            ("Mixed, BF16", mixed, []),
            ("Editing, BF16", edits, []),
            ("Mixed, temperature 0.8", mixed, ["--temperature", "0.8"]),
            ("Mixed, int8", mixed, quantised("int8")),
        ]:
            requests = self._requests(file)
            batch = [*PLAIN, "--parts", "plain", "--concurrency", len(requests), *flags]
            plain = self._ours.bench(f"plain {label}", self._target, batch, requests)["plain"]
            pairs = zip(
                plain["token_ids"], self._our_drafted(file, flags)["token_ids"], strict=True
            )
            same = sum(left == right for left, right in pairs)
            rows.append(Row(label, "% identical", 100 * same / len(requests)))
        return rows

    def _text(self) -> Path:
        return self._options.text or self._peer.source() / "docs" / "build.md"

    def quality(self) -> list[Row]:
        """KL divergence from each engine's own BF16"""
        text, chunks = self._text(), self._options.chunks
        inputs = [self._target, text.read_text(), chunks]

        def take_peer() -> Json:
            score = functools.partial(
                divergence.peer_scores, text=text, chunks=chunks, threads=self._options.threads
            )
            base = score(self._peer, "BF16")
            found = {n: divergence.summary(base, score(self._peer, f)) for n, f in FORMATS.items()}
            return {"chunks": base.chunks, **found}

        def take_ours() -> Json:
            score = functools.partial(divergence.our_scores, self._ours, self._target)
            base = score([], peer["chunks"])
            return {n: divergence.summary(base, score(quantised(n), base.chunks)) for n in FORMATS}

        peer = self._peer.measure("divergence", inputs, take_peer)
        ours = self._ours.measure("divergence", inputs, take_ours)
        return [
            Row(
                f"{name} and {form}",
                "nats",
                ours[name]["mean"],
                peer[name]["mean"],
                f"{ours[name]['positions']} positions; standard errors "
                f"{ours[name]['standard_error']:.2g} and {peer[name]['standard_error']:.2g}",
            )
            for name, form in FORMATS.items()
        ]
