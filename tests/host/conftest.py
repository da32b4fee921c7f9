import os

import pytest

from tests.tiny import tiny_model


@pytest.fixture(scope="session")
def easyeditor():
    """The real host, from the checkout that EASYEDIT_HOME names."""
    if not os.environ.get("EASYEDIT_HOME"):
        pytest.skip("EASYEDIT_HOME does not name a checkout of EasyEdit")
    from easyedit_relation.host.access import import_host

    import_host()
    import easyeditor

    return easyeditor


@pytest.fixture(scope="session")
def gpt2_folder(tmp_path_factory):
    """A tiny random model with GPT-2's name and tokenizer, by which the host picks its loader."""
    from transformers import AutoTokenizer

    folder = tmp_path_factory.mktemp("host") / "small-gpt2"
    tiny_model(vocab_size=50_257, max_position_embeddings=256).save_pretrained(folder)
    AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)
    return folder
