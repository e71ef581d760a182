import math
import os
import subprocess
import sys
from functools import partial

import pytest

from framewire._core import cpus


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        (
            "3:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ("0::/", {}, math.inf),
    ],
)
def test_cgroup_quota(tmp_path, membership, files, quota):
    assert cpus.cgroup_quota(write(tmp_path, files), membership) == quota


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_counts():
    code = "import framewire._core.cpus as c; print(c.usable_cpus())"
    pin = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    assert subprocess.check_output([sys.executable, "-c", code], text=True, preexec_fn=pin) == "1\n"


def test_calls_share_the_cpus(monkeypatch):
    monkeypatch.setattr(cpus, "usable_cpus", lambda: 8)
    with cpus.working():
        assert (cpus.fair_threads(), cpus.fair_threads(3)) == (8, 3)
        with cpus.working():
            assert cpus.fair_threads() == 4
        assert cpus.fair_threads() == 8
