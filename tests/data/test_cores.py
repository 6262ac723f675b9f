"""The default number of threads is what the process may use."""

import pytest

from fastgd.data import cores

from ..helpers import run_python


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/gone", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (
            "4:cpu,cpuacct:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
            cores.MAX_THREADS,
        ),
    ],
)
def test_a_containers_quota(tmp_path, monkeypatch, own, files, expected):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    assert cores._quota.__wrapped__() == expected


def test_threadpool_limits_and_fork(monkeypatch):
    for name in ("FASTGD", "OMP", "OPENBLAS"):
        monkeypatch.delenv(f"{name}_NUM_THREADS", raising=False)
    code = """
        import os, warnings, fastgd, threadpoolctl
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)  # Python's, about any thread
        before = fastgd.get_num_threads()
        with threadpoolctl.threadpool_limits(1):
            limited = fastgd.get_num_threads()
        if not os.fork():
            os._exit(fastgd.get_num_threads())
        print(limited, fastgd.get_num_threads() == before, os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "1 True 1"
