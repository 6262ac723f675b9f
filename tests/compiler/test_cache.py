"""Compiled kernels on disk."""

import compileall
import re
import shutil
from pathlib import Path

import pytest

import fastgd
from fastgd.compiler import cache
from fastgd.compiler.stamps import COMPILED

from ..helpers import output_of, run_python, start_python

pytestmark = pytest.mark.slow

STEP = """
    import sys, numpy as np, fastgd
    from fastgd.compiler.notice import seconds_compiling
    x_type, theta_type, loss = sys.argv[1:] or ("f8", "f8", "Huber")
    theta = np.zeros(3, theta_type)
    fastgd.sgd_step(np.array([1, 2], x_type), 4, theta, 1, loss=fastgd.Huber(1) if loss == "Huber" else loss)
    print(theta, fastgd.predict_row(np.ones(2, x_type), theta), int(not seconds_compiling()))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package with no cache, which a process started in `tmp_path` imports."""
    source = Path(fastgd.__file__).parent
    return shutil.copytree(source, tmp_path / "fastgd", ignore=shutil.ignore_patterns("__pycache__"))


def test_no_writable_cache_folder(tmp_path, install):
    blocked = install / "kernels" / "__pycache__"
    blocked.touch()  # a file in the way stops root too
    env = {"NUMBA_CACHE_DIR": "", "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    assert run_python(STEP, cwd=tmp_path, **env) == "[1. 1. 2.] 4.0 0"
    assert not list(tmp_path.rglob("*.kernel"))


def test_only_an_edit_to_a_callee_or_a_damaged_file_recompiles(tmp_path, install):
    def step():
        return run_python(STEP, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert step() == "[1. 1. 2.] 4.0 0"
    files = list(tmp_path.rglob("*.kernel"))
    for path in files:
        path.write_bytes(path.read_bytes()[:-100])
    assert [step(), step()] == ["[1. 1. 2.] 4.0 0", "[1. 1. 2.] 4.0 1"]
    for name, old, new in [
        ("kernels/lms.py", "STRETCH = 1024", "STRETCH = 512"),
        ("ops/row.py", "One stoch", "\nA stoch"),
    ]:
        (install / name).write_text(
            (install / name).read_text().replace(old, new)
        )  # neither can change a step
    moved = shutil.move(install, tmp_path / "elsewhere" / "fastgd")
    assert run_python(STEP, cwd=moved.parent, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "[1. 1. 2.] 4.0 1"
    shutil.move(moved, install)
    losses = install / "losses" / "huber.py"
    losses.write_text(
        losses.read_text().replace("min(abs(residual), self.delta)", "min(abs(residual), 2 * self.delta)")
    )
    assert step() == "[2. 2. 4.] 8.0 0"
    assert not any(path.exists() for path in files)


def test_processes_compile_different_signatures_at_once(tmp_path):
    cases = [(x, "f8", loss) for x in ("f8", "f4") for loss in ("Huber", "squared")]
    expected = ["[1. 1. 2.] 4.0", "[4. 4. 8.] 16.0"] * 2
    for _ in range(2):
        processes = [start_python(STEP, *case, NUMBA_CACHE_DIR=str(tmp_path)) for case in cases]
        answers, hits = zip(*(output_of(process).rsplit(" ", 1) for process in processes), strict=True)
        assert list(answers) == expected
    assert set(hits) == {"1"}


def test_a_cached_caller_gets_the_installed_kernels_after_an_upgrade(tmp_path, install):
    (tmp_path / "caller.py").write_text(
        "import fastgd, numba, numpy as np\n"
        "@numba.njit(cache=True)\n"
        "def inner(x, theta):\n"
        "    fastgd.sgd_step(x, 1.0, theta, 1.0)\n"
        "    return theta[0], fastgd.lms_filter(x, x, np.zeros(1), 1.0)[1][0]\n"
        "@numba.njit(cache=True, nogil=True)\n"
        "def outer(x):\n"
        "    return inner(x, np.zeros(1))\n"
    )

    def run():
        code = "import caller, numpy; print(*caller.outer(numpy.ones(1)), len(caller.outer.stats.cache_hits))"
        return run_python(code, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert run() == "1.0 1.0 0"
    for name, old, new in [
        ("losses/squared.py", "* residual, residual", "* residual, 2 * residual"),
        ("kernels/lms.py", "= h, missed", "= h, 3 * missed"),
        ("ops/lms.py", "    normalized: bool = False,", "    added: int = 0,\n    normalized: bool = False,"),
    ]:
        (install / name).write_text((install / name).read_text().replace(old, new))
    assert run() == "2.0 3.0 1"


def test_the_stamp_covers_every_file_with_compiled_code():
    package = Path(fastgd.__file__).parent
    compiled = re.compile(r"^@(inline|jitable|kernel|small_kernel|twin|public_kernel|built_in)", re.MULTILINE)
    places = {
        path.relative_to(package).parts[0].removesuffix(".py")
        for path in package.rglob("*.py")
        if compiled.search(path.read_text())
    }
    assert "kernels" in places
    assert places <= set(COMPILED)


def test_import_from_a_zip(tmp_path, install):
    archive = shutil.make_archive(str(tmp_path / "package"), "zip", tmp_path, install.name)
    code = "import fastgd; print('.zip' in fastgd.__file__, fastgd.predict_row([2], [3]), fastgd.__version__)"
    env = {"PYTHONPATH": archive, "NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert (
        run_python(code, cwd=install / "ops", PYTHONSAFEPATH="1", **env) == f"True 6.0 {fastgd.__version__}"
    )


def test_a_program_with_only_bytecode(tmp_path, install):
    compileall.compile_dir(install, legacy=True, quiet=1)
    for path in install.rglob("*.py"):
        path.unlink()
    code = "import fastgd; print(fastgd.__file__[-4:], fastgd.predict_row([2], [3]))"
    assert run_python(code, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ".pyc 6.0"


def test_a_full_disk_leaves_no_draft(tmp_path, monkeypatch):
    def write_half(path, data):
        path.touch()
        raise OSError("No space left on device")

    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path])
    monkeypatch.setattr(Path, "write_bytes", write_half)
    cache.save("kernel", "stamp", b"code")
    assert not list(tmp_path.iterdir())


def test_a_free_threaded_python_has_files_of_its_own(monkeypatch):
    before = cache._paths("kernel", "stamp")
    monkeypatch.setattr("importlib.machinery.EXTENSION_SUFFIXES", [".cpython-314t-x86_64-linux-gnu.so"])
    assert cache._paths("kernel", "stamp") != before
