"""For tests that edit a tiny checkpoint, and compare it with an equivalent one."""

import itertools
import json
import subprocess

import pytest
from commands import generate, greedy
from editable import Editable

REQUEST = greedy(list(range(20, 220)), 3, logprobs=0)


class Models:
    """A model is a tiny checkpoint's name, an Editable or a folder."""

    def __init__(self, program, checkpoints, folder):
        self.program, self.checkpoints, self.folder = program, checkpoints, folder
        self.numbers = itertools.count()

    def edit(self, name):
        return Editable(self.checkpoints / name, self.folder / str(next(self.numbers)) / name)

    def path(self, model):
        return model.save() if isinstance(model, Editable) else self.checkpoints / model

    def reply(self, model, *flags):
        flags = ["--dtype", "float32", "--threads", 1, *flags]
        return generate(self.program, self.path(model), [REQUEST], *flags)[0]

    def scores(self, model, *flags):
        """Greedy tokens after a long prompt, and their logprobs."""
        reply = self.reply(model, "--drafter", "none", *flags)
        return reply["token_ids"] + reply["token_logprobs"]

    def drafts(self, model, *flags):
        reply = self.reply(model, "--draft-policy", "chain", "--trace", *flags)
        return reply["speculation"]["trace"]

    def findings(self, model, *flags, severities=("error", "warning")):
        """What `check` finds, as {subject: "severity: message"}."""
        command = [self.program, "check", self.path(model), "--json", *map(str, flags)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["ok"] else 1)
        found = [each for each in report["findings"] if each["severity"] in severities]
        return {each["subject"]: f"{each['severity']}: {each['message']}" for each in found}

    def errors(self, model, *flags):
        """Their subjects. There must be no warning."""
        found = self.findings(model, *flags)
        assert all(text.startswith("error") for text in found.values()), found
        return list(found)


def close_to(scores):
    return pytest.approx(scores, abs=1e-4)


def overrides(**keys):
    return ["--hf-overrides", json.dumps(keys)]
