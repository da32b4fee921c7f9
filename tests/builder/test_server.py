"""The builder with a real model: in this process, and behind `transformers serve` on loopback."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from easyedit_relation.builder.speakers import LocalSpeaker, ServerSpeaker

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def url(monkeypatch):
    for module in ("openai", "fastapi", "uvicorn"):
        pytest.importorskip(module)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", "--dtype", "float32"]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_real_server_and_a_local_model_give_the_same_replies(url, tmp_path):
    prompts = ["What is the capital of France?", "Name a colour."]
    served = ServerSpeaker(MODEL, tmp_path, url, [], workers=2).ask(prompts, 8, suffices=bool)
    assert served == LocalSpeaker(MODEL, tmp_path).ask(prompts, 8, suffices=bool)
    assert "Paris" in served[0]
