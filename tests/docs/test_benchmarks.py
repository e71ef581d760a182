"""The reading figures in the docs are those of the recorded results."""

from benchmarks import report


def test_the_tables_and_the_chart_are_made_from_the_record():
    results = report.load()
    assert report.tables(results) in report.PAGE.read_text("utf-8")
    assert report.chart(results) == report.CHART.read_text("utf-8")
    assert f"Reading is {report.headline(results):.1f}x as fast" in (report.ROOT / "README.md").read_text(
        "utf-8"
    )


def test_the_rival_is_the_peer_with_the_lowest_median():
    contenders = {
        "framewire": {"wall": [1, 1, 9]},
        report.TOLERANT: {"wall": [0.1, 0.1, 0.1]},
        "once lucky": {"wall": [0.5, 4, 4]},
        "once unlucky": {"wall": [3, 3, 20]},
        "broken": {"failure": "wrong frames"},
    }
    assert report.fastest_peer(contenders) == "once unlucky"
    assert report.speed_up(contenders) == 3
