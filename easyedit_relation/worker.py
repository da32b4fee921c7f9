"""Calling a function in a process of its own, which never outlives its caller.

The process is in a session of its own, so that Ctrl-C reaches only the caller, which ends it.
Nothing here imports torch, so it watches for its caller's death from its first moment.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def call_in_worker(function: Callable[[], Result]) -> Result:
    """Raises ChildProcessError if the process ends without a result."""
    request, answer = pickle.dumps(function), b""
    with subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                # As bytes, which the worker can read whole before it imports anything.
                pickle.dump(request, process.stdin)
                process.stdin.flush()
            answer = process.stdout.read()
            status = process.wait()
        finally:
            process.kill()
            process.wait()
    if status < 0:
        raise ChildProcessError(f"its process was ended by {signal.Signals(-status).name}")
    if status or not answer:
        raise ChildProcessError(f"its process exited with status {status}")
    return pickle.loads(answer)


def serve() -> None:
    """The worker's side: a function comes in on standard input, and its result goes out."""
    answer = os.fdopen(os.dup(1), "wb")
    # What the function prints must not mix with its result.
    os.dup2(2, 1)
    try:
        request = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return
    Thread(target=_end_with_caller, daemon=True).start()
    result = pickle.loads(request)()
    with suppress(BrokenPipeError), answer:
        pickle.dump(result, answer)


def _end_with_caller() -> None:
    """The system closes the caller's end of the pipe, however the caller ends."""
    os.read(0, 1)
    os._exit(1)
