import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_that_runs_and_finds_its_own_files(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "out", "build")
    )
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--wheel-dir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        files = (path for path in ROOT.glob("easyedit_relation/**/*.*") if path.suffix != ".pyc")
        modules = {path.relative_to(ROOT).as_posix() for path in files}
        assert modules <= set(wheel.namelist())

    script = (
        "import easyedit_relation as e\n"
        "from easyedit_relation.data.files import DEMO_FACTS, PROSE\n"
        "layers = e.hparams_for('fe', 'gpt2').layers\n"
        "print(e.__file__, len(e.read_cases(DEMO_FACTS)), PROSE.exists(), layers)"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.startswith(str(tmp_path / "site")) and output.endswith(" 7 True [3, 4, 5]\n")
