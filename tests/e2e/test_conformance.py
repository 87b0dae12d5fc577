"""Every conformance case, on every kernel set that this processor has."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

# Another set of cases, such as the oracles write for another seed, can be named instead.
ROOT = Path(os.environ.get("OUTRIDER_CONFORMANCE_SET") or Path(__file__).parents[1] / "conformance")
CASES = sorted(path.stem for path in (ROOT / "cases").glob("*.json"))

# The words of /proc/cpuinfo that each kernel set needs.
AVX2 = {"avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
AVX512_BF16 = AVX512 | {"avx512_vnni", "avx512_bf16"}
NEEDS = {
    "scalar": set(),
    "avx2": AVX2,
    "avx512": AVX512,
    "avx512vnni": AVX512 | {"avx512_vnni"},
    "avx512bf16": AVX512_BF16,
    "amx": AVX512_BF16 | {"amx_tile", "amx_bf16", "amx_int8"},
    "neon": {"asimd"},
}
FEATURES = set(Path("/proc/cpuinfo").read_text().split())


def test_there_are_cases():
    assert CASES


@pytest.mark.parametrize("kernel_set", [name for name, needs in NEEDS.items() if needs <= FEATURES])
@pytest.mark.parametrize("case", CASES)
def test_case(outrider, conformance, case, kernel_set):
    command = [sys.executable, conformance / "run.py", shlex.quote(outrider), case, "--root", ROOT]
    env = os.environ | {"OUTRIDER_ISA": kernel_set}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
