"""Prometheus metrics."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from framewire.server.telemetry.tracing import record_span, trace_headers

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800)
_COUNTERS = ("restarts", "completed", "failed", "cancelled", "refused", "cache_hits", "cache_misses")

Counts = Mapping[str, Mapping[str, int]]


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._requests = prometheus.Counter(
            "framewire_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        histogram = partial(prometheus.Histogram, buckets=_BUCKETS, registry=registry)
        self._request_seconds = histogram("framewire_request_seconds", "Time to answer.", ["route"])
        self._stage_seconds = histogram("framewire_stage_seconds", "Time by stage.", ["work", "stage"])

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._request_seconds.labels(route).observe(seconds)

    def count_stages(self, work: str, stage_seconds: Mapping[str, float]) -> None:
        for stage, seconds in stage_seconds.items():
            self._stage_seconds.labels(work, stage).observe(seconds)

    @contextmanager
    def stage(self, work: str, stage: str, *, span: bool = True) -> Iterator[None]:
        began, parent = time.time(), trace_headers()
        try:
            yield
        finally:
            self.count_stages(work, {stage: time.time() - began})
            if span:
                record_span(f"{work} {stage}", parent, began, time.time(), {})

    def watch(self, counts: Callable[[], Counts]) -> None:
        self._registry.register(_CountsCollector(counts))

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self._registry)


class _CountsCollector(Collector):
    def __init__(self, counts: Callable[[], Counts]) -> None:
        self._counts = counts

    def collect(self) -> Iterator[prometheus.Metric]:
        for group, counts in self._counts().items():
            for name, value in counts.items():
                family = CounterMetricFamily if group == "loader" and name in _COUNTERS else GaugeMetricFamily
                yield family(f"framewire_{group}_{name}", f"{group}.{name} of /stats.", value=value)
