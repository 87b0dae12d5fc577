"""Where the time goes: to which kernels, and what each switch is worth."""

from collections import Counter
from functools import partial

from .models import QWEN3_4B_DFLASH, QWEN3_5_MOE, QWEN3_8B, Model
from .session import Check, Json, Session, json_lines
from .speed import bench

KERNELS_SHOWN = 8
LOADING_KERNELS = ("pack_codes", "pack_scales")


def busiest_kernels(entries: list[Json]) -> str:
    nanoseconds: Counter[str] = Counter()
    launches: Counter[str] = Counter()
    for entry in entries:
        if entry["kernel"] not in LOADING_KERNELS:
            nanoseconds[entry["kernel"]] += round(1e9 * entry["seconds"])
            launches[entry["kernel"]] += entry["launches"]
    total = max(nanoseconds.total(), 1)
    lines = [f"{total / 1e6:.0f} ms in {launches.total()} launches, each timed alone"]
    lines += [
        f"{name}: {spent / total:.1%}, {launches[name]} of {spent / launches[name] / 1e3:.1f} us"
        for name, spent in nanoseconds.most_common(KERNELS_SHOWN)
    ]
    return "\n".join(lines)


def profile(session: Session, name: str, model: Model, *flags: object) -> str:
    path = session.scratch / f"profile-{name}.jsonl"
    bench(session, path.stem, model, *flags, env={"OUTRIDER_CUDA_PROFILE": str(path)})
    session.report.keep_log(path.name, path.read_text())
    return busiest_kernels(json_lines(path.read_text()))


def profiles(session: Session) -> list[Check]:
    # The short prompt leaves the launches to decoding.
    decoding = ("--prompt-tokens", 16, "--draft-policy", "chain", "--parts")
    runs = {
        "plain": (QWEN3_8B, (*decoding, "plain")),
        "prefill": (QWEN3_8B, ("--parts", "prefill", "--prefill-tokens", 2048)),
        "dflash": (QWEN3_4B_DFLASH, (*decoding, "speculative")),
        "experts": (QWEN3_5_MOE, (*decoding, "plain")),
    }
    return [
        Check(f"kernels of {model.target}, {name}", partial(profile, session, name, model, *flags))
        for name, (model, flags) in runs.items()
    ]


def switches(session: Session) -> list[Check]:
    def run() -> str:
        lines = ["plain decoding of one request"]
        for without in ([], ["graphs"], ["overlap"], ["prefetch"], ["graphs", "overlap"]):
            name = "-".join(["switches", *without])
            figures = bench(session, name, QWEN3_8B, "--parts", "plain", disable=without)
            label = f"without {' and '.join(without)}" if without else "as it is"
            lines.append(f"{label}: {figures['plain']['tokens_per_second']:.1f} tokens/s")
        return "\n".join(lines)

    return [Check(f"switches on {QWEN3_8B.target}", run)]
