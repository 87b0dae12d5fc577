"""Running the program's commands, for the tests of the command line."""

import json
import subprocess


def run(program, *arguments, stdin="", status=0):
    """The finished process, whose exit status must be `status`."""
    done = subprocess.run(
        [program, *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        timeout=600,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
    assert done.returncode == status, done.stdout + done.stderr
    return done


def as_lines(requests):
    return "".join(json.dumps(request) + "\n" for request in requests)


def replies_in(done):
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def generate(program, model, requests, *flags, status=0):
    arguments = ["generate", model, "--input", "-", "--json", *flags]
    return replies_in(run(program, *arguments, stdin=as_lines(requests), status=status))


def greedy(prompt, max_tokens=8, **fields):
    return {
        "prompt": prompt,
        "temperature": 0,
        "max_tokens": max_tokens,
        "ignore_eos": True,
    } | fields
