"""A comparison that is stopped leaves no worker behind, and goes on from its finished rows."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

SLEEPER = """
from functools import partial
from easyedit_relation.worker import call_in_worker
try:
    call_in_worker(partial(exec, "import time; print('asleep', flush=True); time.sleep(600)"))
except KeyboardInterrupt:
    pass
"""


@contextmanager
def started(arguments, cue):
    """A process that has written the cue, and has a worker. Its output ends once both have."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        workers = []
        try:
            assert any(cue in line for line in process.stderr)
            while not workers and process.poll() is None:
                workers = psutil.Process(process.pid).children()
            yield process
        finally:
            process.kill()
            for worker in filter(psutil.Process.is_running, workers):
                worker.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_worker_ends_quietly_with_its_caller(number):
    with started(["-c", SLEEPER], "asleep") as process:
        os.killpg(process.pid, number)
        assert process.communicate(timeout=60) == (None, "")


def test_a_terminated_comparison_is_resumed(run, cases_file, model_folder, tmp_path, capsys):
    out, quickly = tmp_path / "out", ["--set", "v_num_grad_steps=1"]
    command = ["-m", "easyedit_relation", "compare", cases_file, "--model", model_folder]
    command += ["--out", out, "--methods", "memit,ft-m", *quickly]
    with started(command, "Running ft-m") as process:
        process.terminate()
        assert process.communicate(timeout=60) == (None, "terminated\n")
        assert process.returncode == 143
    seconds = json.loads((out / "unfinished.json").read_text())["rows"]["memit"]["row"]["seconds"]

    for options, message in (
        (quickly, "use --resume, or --overwrite"),
        (["--resume"], "memit differs in v_num_grad_steps"),
        (["--resume", "--limit", 1, *quickly], "differs in cases"),
        (["--resume", "--seed", 1, *quickly], "differs in seed"),
    ):
        assert run("compare", "--methods", "memit", *options) == 2
        assert message in capsys.readouterr().err
    assert run("compare", "--methods", "memit,ft-m", "--resume", *quickly) == 0
    _, kept, made = json.loads((out / "comparison.json").read_text())["rows"]
    assert kept["seconds"] == seconds and made["metrics"].keys() == kept["metrics"].keys()
    assert not (out / "unfinished.json").exists()
