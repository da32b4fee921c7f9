import gc
import json
import os

import pytest
from hypothesis import settings
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.tiny import CASES, tiny_model, tiny_tokenizer

GPT2 = "openai-community/gpt2"

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests never touch the user's statistics. Downloaded models stay where they are."""
    from huggingface_hub.constants import HF_HOME

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", os.pathsep.join([os.getcwd(), os.getenv("PYTHONPATH", "")]))  # noqa: PTH109
        patch.chdir(tmp_path_factory.mktemp("work"))
        yield


@pytest.fixture(scope="module", autouse=True)
def cheap_garbage_collection():
    """The Trainer collects garbage twice a run, and would go through every import each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture
def model():
    return tiny_model()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, tokenizer):
    folder = tmp_path_factory.mktemp("models") / "tiny"
    tiny_model().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def cases_file(tmp_path):
    path = tmp_path / "cases.jsonl"
    path.write_text("".join(json.dumps(case) + "\n" for case in CASES))
    return path


@pytest.fixture
def gpt2():
    return AutoModelForCausalLM.from_pretrained(GPT2), AutoTokenizer.from_pretrained(GPT2)
