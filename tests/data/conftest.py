import json

import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text as it is, and anything else as JSON."""

    def save(content, name="file.json"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save
