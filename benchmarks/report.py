"""The docs' tables and the README's chart, made from the recorded results: python -m benchmarks.report"""

import json
import math
import re
from html import escape
from pathlib import Path
from statistics import geometric_mean, median

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "benchmarks" / "results" / "read.json"
PAGE, CHART = ROOT / "docs" / "benchmarks.md", ROOT / "docs" / "images" / "reading.svg"
TOLERANT = 'framewire, tolerance="auto"'
HEADLINE = "ABCDE"
_IN_PAGE = re.compile(r"(?s)(?<=<!-- benchmarks.report -->\n).*(?=\n<!-- end -->)")


def load():
    return json.loads(RECORD.read_text("utf-8"))


def shown(name):
    return "OpenCV" if name.startswith("opencv") else name


def fastest_peer(contenders, clock="wall"):
    peers = [name for name, result in contenders.items() if clock in result and "framewire" not in name]
    return min(peers, key=lambda name: median(contenders[name][clock]), default=None)


def speed_up(contenders, clock="wall", ours="framewire"):
    """The lowest median of a peer, over our median."""
    return median(contenders[fastest_peer(contenders, clock)][clock]) / median(contenders[ours][clock])


def recorded_rival(name, without=()):
    """The fastest peer at a workload, and its best setting."""
    contenders = load()["workloads"][name]["contenders"]
    rival = fastest_peer({peer: result for peer, result in contenders.items() if peer not in without})
    return rival, contenders[rival]["setting"]


def _seconds(result):
    if "failure" in result:
        return result["failure"]
    seconds = median(result["wall"])
    return f"{seconds:.{2 if seconds >= 1 else 3}f}"


def _row(*cells):
    return "| " + " | ".join(cells) + " |"


def summary(name, workload):
    contenders = workload["contenders"]
    title, ours, rival = f"{name}. {workload['title']}", contenders["framewire"], fastest_peer(contenders)
    if "failure" in ours or not rival:
        return _row(title, _seconds(ours), "", "", "")
    ratios = [theirs / mine for mine, theirs in zip(ours["wall"], contenders[rival]["wall"], strict=True)]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if len(ratios) > 1 else "one turn"
    rows = _row(
        title,
        _seconds(ours),
        f"{shown(rival)}, {_seconds(contenders[rival])}",
        f"{speed_up(contenders):.2f}x ({spread})",
        f"{speed_up(contenders, 'cpu'):.2f}x",
    )
    if TOLERANT not in contenders:
        return rows
    gains = (f"{speed_up(contenders, clock, TOLERANT):.0f}x" for clock in ("wall", "cpu"))
    return rows + "\n" + _row(f'{name} with `tolerance="auto"`', _seconds(contenders[TOLERANT]), "", *gains)


def headline(results):
    return geometric_mean(speed_up(results["workloads"][name]["contenders"]) for name in HEADLINE)


def tables(results):
    workloads = dict(sorted(results["workloads"].items()))
    peers = sorted(set(results["versions"]) - {"av"})
    lines = [
        _row("Workload", "framewire, s", "Fastest peer, s", "Speed-up", "In CPU time"),
        _row(*["---"] * 5),
        *(summary(name, workload) for name, workload in workloads.items()),
        "",
    ]
    if set(HEADLINE) <= set(workloads):
        lines += [f"The geometric mean over A to E is **{headline(results):.2f}x**.", ""]
    lines += [
        f"Every peer's seconds, on {results['machine']}. framewire ran on PyAV {results['versions']['av']}.",
        "",
        _row("", *(f"{shown(peer)} {results['versions'][peer]}" for peer in peers)),
        _row(*["---"] * (1 + len(peers))),
    ]
    for name, workload in workloads.items():
        contenders = workload["contenders"]
        cells = {peer: _seconds(contenders.get(peer, {"failure": "not run"})) for peer in peers}
        lines.append(
            _row(name, *(f"**{c}**" if p == fastest_peer(contenders) else c for p, c in cells.items()))
        )
    return "\n".join(lines)


def chart(results):
    """A bar for each workload's speed-up. It has its own background, to read on dark pages too."""
    workloads = [workload for _, workload in sorted(results["workloads"].items())]
    gains = [speed_up(workload["contenders"]) for workload in workloads]
    left, top, step, width = 290, 44, 22, 760
    bottom, unit = top + step * len(gains), 330 / math.ceil(max(gains))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 26}" width="{width}"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="12" y="24" font-weight="bold">'
        f"Reading speed over the fastest of {len(results['versions']) - 1} other decoders</text>",
    ]
    for number, (workload, gain) in enumerate(zip(workloads, gains, strict=True)):
        y, rival = top + number * step, shown(fastest_peer(workload["contenders"]))
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(workload["title"])}</text>',
            f'<rect x="{left}" y="{y}" width="{gain * unit:.0f}" height="16"'
            f' fill="{"#2f6fdf" if gain >= 1 else "#8c959f"}"/>',
            f'<text x="{left + max(gain, 1) * unit + 6:.0f}" y="{y + 13}">{gain:.2f}x {rival}</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.0f} {top - 4}V{bottom}" stroke="#1f2328" stroke-dasharray="3"/>',
        f'<text x="{left + unit:.0f}" y="{bottom + 15}" text-anchor="middle">level</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def page(results):
    return _IN_PAGE.sub(lambda _: f"\n{tables(results)}\n", PAGE.read_text("utf-8"))


def publish(results):
    PAGE.write_text(page(results), "utf-8")
    CHART.write_text(chart(results), "utf-8")


if __name__ == "__main__":
    publish(load())
