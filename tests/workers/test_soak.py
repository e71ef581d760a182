from benchmarks.soak import soak

# Only a request whose worker is frozen waits this long. The rest must meet it on a busy machine.
DEADLINE = 20


def test_a_short_soak():
    findings, stats = soak(200, at_once=8, deadline=DEADLINE, requests_per_blow=70)
    assert not findings.problems
    assert findings.outcomes.total() == 200
    assert findings.outcomes["intact: right"] >= 180 - findings.blows.total()
    assert set(findings.blows) == {"SIGKILL", "SIGSTOP"}
    assert stats.restarts >= 2
    assert findings.longest_seconds < DEADLINE + 5
    (_, first_bytes, _, first_files), *_, (_, last_bytes, _, last_files) = findings.footprints
    assert last_bytes < first_bytes + (50 << 20)
    assert last_files < first_files + 20
