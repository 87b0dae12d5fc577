"""How `--report` writes its file."""

import resource
import shutil
import subprocess

import pytest

OLD = "the report of an earlier run"


@pytest.fixture
def report(outrider, checkpoints):
    def run(path, model=checkpoints / "llama", most_bytes=resource.RLIM_INFINITY):
        flags = ("--threads", "1", "--parts", "plain", "--num-prompts", "1", "--max-tokens", "2")
        return subprocess.run(
            [outrider, "bench", model, *flags, "--report", path],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        )

    return run


def test_a_failed_write_leaves_the_old_report(report, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(OLD)
    done = report(path, most_bytes=1000)
    assert done.returncode == 1 and f"{path}: the report cannot be written" in done.stderr
    assert path.read_text() == OLD and list(tmp_path.iterdir()) == [path]


def test_links_permissions_and_pipes_are_kept(report, tmp_path):
    path, link = tmp_path / "report.html", tmp_path / "latest.html"
    path.write_text(OLD)
    path.chmod(0o600)
    link.symlink_to(path.name)
    assert report(link).returncode == 0
    assert link.is_symlink() and path.read_text().endswith("</html>\n")
    assert path.stat().st_mode & 0o777 == 0o600
    assert "</html>" in report("/dev/stdout").stdout


def test_a_name_cannot_reorder_the_report(report, checkpoints, tmp_path):
    model = shutil.copytree(checkpoints / "llama", tmp_path / "a\u202eb\u2066")
    done = report(tmp_path / "report.html", model)
    page = (tmp_path / "report.html").read_text()
    assert "a\\u202eb\\u2066" in page
    assert "\u202e" not in page + done.stdout + done.stderr
