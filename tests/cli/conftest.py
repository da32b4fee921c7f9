import pytest

from easyedit_relation import session
from easyedit_relation.cli.main import main


@pytest.fixture
def run(cases_file, model_folder, tmp_path):
    def command(name, *options, out="out"):
        source = ["--forget", cases_file] if name == "unlearn" else [cases_file]
        files = [*source, "--model", model_folder, "--out", tmp_path / out]
        return main([name, *map(str, [*files, *options])])

    return command


@pytest.fixture
def refused(run, monkeypatch, capsys):
    """The message with which a command is refused before it loads a model."""

    def message(*arguments, **keywords):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(session, "load_model", lambda *_: pytest.fail("a model was loaded"))
            assert run(*arguments, **keywords) == 2
        return capsys.readouterr().err

    return message
