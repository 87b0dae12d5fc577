#!/usr/bin/env python3
"""Times ranks of one thread against one rank with as many threads, and projects two DGX Sparks."""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapes import print_table, read_config, run

Json = dict[str, Any]

FLOAT_BYTES = 4  # what ranks exchange is float32
BF16_BYTES = 2
NVFP4_BYTES = 0.5 + 1 / 16


def measured_lines(options: argparse.Namespace) -> Iterator[list[str]]:
    flags = ["--drafter", options.drafter, "--parts", "plain,speculative", "--temperature", "0"]
    flags += ["--num-prompts", options.prompts, "--max-tokens", options.tokens, *options.flags]
    placements = (["--threads", options.ranks], ["-tp", options.ranks, "--threads", 1])
    # In turn, so that both meet the same moods of the machine.
    runs = [
        [run(options.outrider, "bench", options.model, *flags, *where) for where in placements]
        for _ in range(options.repeats)
    ]
    alone, shared = zip(*runs, strict=True)

    def compared(label: str, form: str, *keys: str, unit: float = 1) -> list[str]:
        one, many = (values_of(side, keys, unit) for side in (alone, shared))
        cells = [", ".join(dict.fromkeys(f"{v:{form}}" for v in side)) for side in (one, many)]
        return [label, *cells, f"{statistics.median(many) / statistics.median(one):.0%}"]

    yield ["", f"1 rank, {options.ranks} threads", f"{options.ranks} ranks, 1 thread", "Ratio"]
    yield compared("Plain tokens/s", ".1f", "plain", "tokens_per_second")
    yield compared("Drafted tokens/s", ".1f", "speculative", "tokens_per_second")
    yield compared("Weights of a rank, MiB", ".0f", "weight_bytes", unit=2**20)
    yield compared("Peak memory of rank 0, MiB", ".0f", "peak_memory_bytes", unit=2**20)
    for part, name in (("plain", "plain step"), ("speculative", "drafted round")):
        for key, label, unit in (
            ("collectives", "All-gathers", 1),
            ("collective_bytes", "KiB that a rank receives", 2**10),
            ("control_messages", "Control messages", 1),
        ):
            value = statistics.median(values_of(shared, (part, "traffic_per_step", key), unit))
            yield [f"{label}, per {name}", "", f"{value:.1f}", ""]


def values_of(runs: tuple[Json, ...], keys: tuple[str, ...], unit: float) -> list[float]:
    values: list[Any] = list(runs)
    for key in keys:
        values = [value[key] for value in values]
    return [value / unit for value in values]


@dataclass
class StepOnTwoRanks:
    """What one rank of Step-3.7 reads and receives, with only its routed experts in NVFP4."""

    config: Json
    report: Json  # of `check` on BF16 weights

    def weights_read(self, rows: int) -> float:
        config = self.config
        experts, chosen = config["moe_num_experts"], config["moe_top_k"]
        layers = len(config["moe_layers_enum"].split(","))
        weights = layers * 3 * config["hidden_size"] * config["moe_intermediate_size"] / 2
        others = self.report["target"]["bytes_read_per_token"] / 2 - chosen * weights * BF16_BYTES
        distinct = experts * (1 - (1 - chosen / experts) ** rows)
        return float(others + distinct * weights * NVFP4_BYTES)

    def drafter_read(self, drafts: int) -> float:
        held = self.report["per_rank"]["drafter_weight_bytes"]
        return float(held * drafts / self.config["num_nextn_predict_layers"])

    def traffic(self, layers: int, rows: int) -> tuple[int, float]:
        """The all-gathers and bytes of a pass: two sums a layer, the embedding and the logits."""
        floats = (2 * layers + 1) * self.config["hidden_size"] + self.config["vocab_size"] / 2
        return 2 * layers + 2, rows * floats * FLOAT_BYTES


def projected_lines(options: argparse.Namespace) -> Iterator[list[str]]:
    """For one request with a short context. Routed experts are NVFP4, and each row chooses them
    independently. The rest of the target is BF16, and each MTP layer is read once, quantised as
    `auto` does it. Arithmetic, launches, the cache and the journal cost nothing, and reading does
    not overlap the link."""
    flags = ["--load-format", "dummy", "--drafter", "mtp", "-tp", 2]
    report = run(options.outrider, "check", options.step, *flags)
    step = StepOnTwoRanks(read_config(options.step), report)
    heads = ["GB read", "All-gathers", "MB received", "ms reading", "ms on the link", "Tokens/s"]
    yield ["Projected, not measured", *heads]
    for drafts in (0, step.config["num_nextn_predict_layers"]):
        rows = 1 + drafts
        read = step.weights_read(rows) + step.drafter_read(drafts)
        passes = [step.traffic(step.config["num_hidden_layers"], rows)]
        passes += [step.traffic(1, rows)] * drafts
        gathers, received = (sum(values) for values in zip(*passes, strict=True))
        reading = read / (options.memory_gb_per_s * 1e9)
        on_link = gathers * options.latency_us * 1e-6 + received * 8 / (options.link_gbit * 1e9)
        tokens = sum(options.acceptance**depth for depth in range(rows))
        yield [
            f"{drafts} MTP drafts" if drafts else "Plain",
            f"{read / 1e9:.1f}",
            f"{gathers:.0f}",
            f"{received / 1e6:.1f}",
            f"{reading * 1e3:.1f}",
            f"{on_link * 1e3:.1f}",
            f"{tokens / (reading + on_link):.0f}",
        ]


def main() -> None:
    formatter = argparse.ArgumentDefaultsHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--outrider", type=Path, default=Path("build/release/outrider"))
    commands = parser.add_subparsers(required=True)

    measure = commands.add_parser("measure", formatter_class=formatter, help="on this machine")
    measure.set_defaults(lines=measured_lines)
    add = measure.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="the target")
    add("--drafter", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="its drafter")
    add("--ranks", type=int, default=2, help="no more than there are cores")
    add("--prompts", type=int, default=2, help="of bench's own")
    add("--tokens", type=int, default=48, help="for each")
    add("--repeats", type=int, default=3, help="the ratio is that of their medians")
    add("flags", nargs="*", help="for bench, after --")

    project = commands.add_parser("project", formatter_class=formatter, help="Step-3.7, two Sparks")
    project.set_defaults(lines=projected_lines)
    add = project.add_argument
    add("step", type=Path, help="a folder with the config.json of stepfun-ai/Step-3.7-Flash")
    add("--memory-gb-per-s", type=float, default=220, help="at which a Spark reads weights")
    add("--latency-us", type=float, default=40, help="of a small all-gather")
    add("--link-gbit", type=float, default=100, help="that the link carries each way")
    add("--acceptance", type=float, default=0.7, help="of a draft whose parent was accepted")

    options = parser.parse_args()
    print_table(options.lines(options))


if __name__ == "__main__":
    main()
