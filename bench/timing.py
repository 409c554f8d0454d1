"""Timing and tables, shared by every benchmark."""

import statistics
import time
from collections.abc import Callable, Iterable


def best_time(call: Callable[[], object], budget: float = 1.0, most: int = 7) -> float:
    """The least wall time of a call, repeated until `budget` seconds or `most` calls are spent."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_of_turns(timers: Iterable[Callable[[], float]], turns: int = 3) -> list[float]:
    """The least reading of each timer. They take turns, since a shared machine's speed drifts."""
    timers = list(timers)
    readings = [[timer() for timer in timers] for _ in range(turns)]
    return [min(column) for column in zip(*readings, strict=True)]


def print_row(*cells: object) -> None:
    texts = (
        f"{cell:,.0f}"
        if isinstance(cell, float) and abs(cell) >= 100
        else f"{cell:.3g}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_summary(what: str, ratios: Iterable[float]) -> None:
    ratios = list(ratios)
    print(f"\n{what}: geometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")
