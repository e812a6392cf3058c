"""A summary with quantiles, which prometheus-client's lacks. Karpenter's dashboards select on them."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from prometheus_client import REGISTRY, Metric
from prometheus_client.registry import Collector

_QUANTILES = (0, 0.5, 0.9, 0.99, 1)
_WINDOW_SECONDS, _MOST_SAMPLES = 600, 5000


@dataclass
class _Series:
    count: int = 0
    sum: float = 0
    recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_MOST_SAMPLES))


class Quantiles(Collector):
    def __init__(self, name: str, meaning: str, label_names: Sequence[str] = ()) -> None:
        self._name, self._meaning, self._label_names = name, meaning, label_names
        self._series: defaultdict[tuple[str, ...], _Series] = defaultdict(_Series)
        REGISTRY.register(self)

    def observe(self, value: float, *label_values: str) -> None:
        series = self._series[label_values]
        series.count += 1
        series.sum += value
        series.recent.append((time.monotonic(), value))

    def collect(self) -> Iterator[Metric]:
        metric, since = Metric(self._name, self._meaning, "summary"), time.monotonic() - _WINDOW_SECONDS
        for label_values, series in self._series.items():
            labels = dict(zip(self._label_names, label_values, strict=True))
            values = sorted(value for at, value in series.recent if at > since) or [float("nan")]
            for each in _QUANTILES:
                metric.add_sample(self._name, labels | {"quantile": str(each)}, values[round(each * (len(values) - 1))])
            metric.add_sample(f"{self._name}_sum", labels, series.sum)
            metric.add_sample(f"{self._name}_count", labels, series.count)
        yield metric
