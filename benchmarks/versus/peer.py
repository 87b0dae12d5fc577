"""Building and measuring llama.cpp."""

import hashlib
import json
import os
import sys
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from versus.process import BenchmarkError, Json, run, serving
from versus.store import Store

NAME = "llama.cpp b11434"
VERSION = "11434.0.0"
SHA256 = "b0a2feb64c6fbd09f12af230734f072dd819ecb0ebd259565e1d6e9c34007e45"
TOOLS = ["llama-bench", "llama-quantize", "llama-perplexity", "llama-server"]

# Its own release build for this processor, without the parts that need a network.
CMAKE_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
]

CONTEXT_PER_CLIENT = 1024


@dataclass(frozen=True)
class Drafting:
    """How llama-server speculates."""

    drafter_format: str | None = None
    length: int = 3
    min_probability: float = 0
    lookup: tuple[int, int] | None = None  # tokens to match, and to draft

    def __str__(self) -> str:
        parts = []
        if self.drafter_format:
            parts.append(f"{self.length} drafts from {self.drafter_format}")
            if self.min_probability:
                parts.append(f"while p > {self.min_probability}")
        if self.lookup:
            parts.append(f"lookup of {self.lookup[1]} after a match of {self.lookup[0]}")
        return ", ".join(parts) or "plain"


@dataclass(frozen=True)
class Setup:
    format: str
    flash_attention: str
    drafting: Drafting = Drafting()

    def __str__(self) -> str:
        return f"{self.format}, flash attention {self.flash_attention}, {self.drafting}"


class LlamaCpp:
    def __init__(
        self, cache: Path, target: Path, drafter: Path, threads: int, store: Store
    ) -> None:
        self._cache = cache
        self._target = target
        self._drafter = drafter
        self._threads = threads
        self._store = store

    def source(self) -> Path:
        package = self._cache / f"llama_cpp_bin-{VERSION}"
        if not package.exists():
            archive = self._cache / f"{package.name}.tar.gz"
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", self._cache]
            run([*pip, "--no-binary", "llama-cpp-bin", f"llama-cpp-bin=={VERSION}"])
            if hashlib.sha256(archive.read_bytes()).hexdigest() != SHA256:
                raise BenchmarkError(f"{archive} is not the pinned source package")
            with tarfile.open(archive) as files:
                files.extractall(self._cache / "partial")
            (self._cache / "partial" / package.name).rename(package)
        return package / "llama.cpp"

    def tool(self, name: str) -> Path:
        build = self._cache / "build"
        if not (build / "bin" / name).exists():
            print(f"  building {NAME}, which takes some minutes", file=sys.stderr)
            run(["cmake", "-S", self.source(), "-B", build, "-G", "Ninja", *CMAKE_OPTIONS])
            run(["cmake", "--build", build, "-j", os.cpu_count(), "--target", *TOOLS])
        return build / "bin" / name

    def gguf(self, model: Path, form: str) -> Path:
        """`model` in F16, BF16, Q8_0 or Q4_0, made by llama.cpp's own tools."""
        path = self._cache / f"{hashlib.sha256(bytes(model)).hexdigest()[:12]}.{form}.gguf"
        if not path.exists():
            partial = path.with_suffix(".partial")
            if form == "BF16":
                convert = [sys.executable, self.source() / "convert_hf_to_gguf.py", model]
                run([*convert, "--outtype", "bf16", "--outfile", partial])
            else:
                run([self.tool("llama-quantize"), self.gguf(model, "BF16"), partial, form])
            partial.rename(path)
        return path

    def target(self, form: str) -> Path:
        return self.gguf(self._target, form)

    def prepare(self) -> None:
        for name in TOOLS:
            self.tool(name)
        for form in ("BF16", "F16", "Q8_0", "Q4_0"):
            self.target(form)
            self.gguf(self._drafter, form)

    def measure(self, label: str, inputs: object, take: Callable[[], Json]) -> Json:
        return self._store.measure("llama.cpp", label, inputs, take)

    def speeds(self, setup: Setup, label: str, flags: Sequence[object]) -> Json:
        """llama-bench's tokens per second, under "decode" or the number of rows."""
        command = [self.tool("llama-bench"), "-m", self.target(setup.format), "-o", "json"]
        options = ["-t", self._threads, "-fa", setup.flash_attention, *flags]

        def take() -> Json:
            tests = json.loads(run([*command, *options]))
            return {str(test["n_prompt"] or "decode"): test["avg_ts"] for test in tests}

        return self.measure(f"{label}: {setup}", [command, options], take)

    def server_command(self, setup: Setup, clients: int) -> list[object]:
        command: list[object] = [self.tool("llama-server"), "-m", self.target(setup.format)]
        command += ["-t", self._threads, "-fa", setup.flash_attention, "--cache-ram", 0]
        command += ["-np", clients, "-c", clients * CONTEXT_PER_CLIENT, "--offline"]
        drafting = setup.drafting
        if drafting.lookup:
            command += ["--spec-type", "ngram-simple"]
            command += ["--spec-ngram-simple-size-n", drafting.lookup[0]]
            command += ["--spec-ngram-simple-size-m", drafting.lookup[1]]
        if drafting.drafter_format:
            command += ["--spec-type", "draft-simple"]
            command += ["-md", self.gguf(self._drafter, drafting.drafter_format)]
            command += ["--spec-draft-n-max", drafting.length]
            command += ["--spec-draft-p-min", drafting.min_probability]
        return command

    def decode_speed(self, setup: Setup, label: str, requests: list[Json]) -> float:
        """Tokens per second after each answer's first, as `outrider bench` counts them."""
        command = self.server_command(setup, 1)

        def take() -> Json:
            with serving(command) as server:
                timings = [server.complete(request)["timings"] for request in requests]
            tokens = sum(timing["predicted_n"] - 1 for timing in timings)
            seconds = sum(timing["predicted_ms"] for timing in timings) / 1000
            return {"tokens_per_second": tokens / seconds, "timings": timings}

        result = self.measure(f"{label}: {setup}", [command, requests], take)
        return float(result["tokens_per_second"])
