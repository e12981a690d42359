"""Estimates how long a card would take over the null driver's log. No GPU has checked it.

The dispatches between two barriers run together, and take the longest of three times: their vector
instructions, their bytes, and the chain of waits of one thread. Each barrier costs a fixed time.
"""

from __future__ import annotations

import collections
import math
from dataclasses import dataclass
from typing import Any

# An entry of the log: see null_gpu_take() in null_gpu.cc.
Event = dict[str, Any]


@dataclass(frozen=True)
class Card:
    name: str
    vendor: int
    units: int
    gibibytes: int
    family: str | None  # As RADV_FORCE_FAMILY has it.
    ghz: float
    fma_per_clock: float  # Of one unit, as far as a plain compiled kernel gets.
    matrix_fma_per_clock: float
    memory_gbs: float  # What a copy reaches.
    cache_mib: int
    cache_gbs: float
    link_gbs: float
    has_dot2: bool = False  # Two float16 multiply-adds in the time of one.
    barrier_us: float = 2.0
    dispatch_us: float = 0.3
    submit_us: float = 15.0  # Of the host, in the driver.
    wake_us: float = 50.0  # From a submission to its start, plus from its end to the host.


CARDS = {
    "rx6600xt": Card("RX 6600 XT", 0x1002, 32, 8, "navi23", 2.55, 64, 0, 216, 32, 600, 12, True),
    # The peak is 128 multiply-adds. Half as much again as single issue is assumed.
    "rx7900xtx": Card("RX 7900 XTX", 0x1002, 96, 24, "gfx1100", 2.4, 96, 256, 800, 96, 2000, 24),
    "rtx3080": Card("RTX 3080", 0x10DE, 68, 10, None, 1.8, 110, 256, 680, 5, 1800, 24),
}
ALU_SHARE, MATRIX_SHARE = 0.8, 0.55  # Of the peak, in a kernel that fills the card.


class Cache:
    """The last level. A tensor is in it if little else has moved since it was used."""

    def __init__(self, card: Card) -> None:
        self.room = 0.75 * card.cache_mib * 2**20
        self.traffic = 0.0
        self.used_at: dict[int, float] = {}

    def hits(self, ranges: list[list[int]], moved: list[tuple[float, float]]) -> float:
        total, hits = sum(read + written for read, written in moved), 0.0
        for (start, _), (read, written) in zip(ranges, moved):
            hits += read * (self.traffic + total - self.used_at.get(start, -math.inf) < self.room)
            hits += written * (total < self.room)
            self.used_at[start] = self.traffic
        self.traffic += total
        return hits


def size(dispatch: Event, card: Card, cache: Cache) -> dict[str, Any]:
    """Turns one thread's work into the whole dispatch's."""
    groups = math.prod(dispatch["n"])
    threads = groups * dispatch["threads"]
    moved = [
        (min(read * threads, length), min(written * threads, length))
        for (read, written), (_, length) in zip(dispatch["moved"], dispatch["ranges"])
    ]
    is_matmul = dispatch["barriers"] > 0 and dispatch["name"] not in ("map", "reduce")
    resident = card.units * (1024 if is_matmul else 2048)
    matrix = dispatch["matrix_fma"] * threads / 32
    # Instructions other than multiply-adds do not issue in pairs.
    clocks = (
        (dispatch["fma"] / card.fma_per_clock + (dispatch["alu"] - dispatch["fma"]) / 64)
        * threads
        / ALU_SHARE
    )
    if matrix:
        clocks += matrix / card.matrix_fma_per_clock / MATRIX_SHARE
    busy = clocks / card.units / card.ghz / 1e3
    bytes_ = sum(map(sum, moved))
    cached = cache.hits(dispatch["ranges"], moved) / max(bytes_, 1)
    return {
        "groups": groups,
        "threads": threads,
        "bytes": bytes_,
        "moved": moved,
        "flops": 2 * (dispatch["fma"] * threads + matrix),
        "instructions": dispatch["alu"] * threads,
        "alu": busy,
        "memory": bytes_ * (cached / card.cache_gbs + (1 - cached) / card.memory_gbs) / 1e3,
        "latency": max(
            max(1, threads / resident) * dispatch["cycles"] / card.ghz / 1e3,
            busy * math.ceil(groups / card.units) * card.units / groups * 0.999,
        ),
    }


def true_depth(dispatches: list[Event]) -> int:
    """The longest chain of reads after writes: the barriers that the data needs, at best."""
    written: dict[int, int] = {}
    deepest = 0
    for dispatch in dispatches:
        uses = list(zip(dispatch["ranges"], dispatch["size"]["moved"]))
        depth = 1 + max(
            (written.get(start, 0) for (start, _), (read, _) in uses if read), default=0
        )
        for (start, _), (read, wrote) in uses:
            if wrote or not read:
                written[start] = depth
        deepest = max(deepest, depth)
    return deepest


def estimate(
    events: list[Event], card: Card, began_ns: int, ended_ns: int, host_scale: float
) -> dict[str, Any]:
    """Plays the log against a host clock and a card's clock, and gives each dispatch its "us"."""
    parts, families, bounds = (collections.defaultdict[str, float](float) for _ in range(3))
    together: list[Event] = []
    done: dict[int, float] = {}  # When each fence signals.
    batch, host, gpu, last_ns = 0.0, 0.0, 0.0, began_ns
    cache = Cache(card)

    def drain() -> float:
        if not together:
            return 0.0
        sizes = [dispatch["size"] for dispatch in together]
        alone = [max(s["alu"], s["memory"], s["latency"]) for s in sizes]
        time: float = max(sum(s["alu"] for s in sizes), sum(s["memory"] for s in sizes), *alone)
        for dispatch, own in zip(together, alone):
            s = dispatch["size"]
            dispatch["us"] = time * own / sum(alone)
            is_rounding = s["latency"] < 1.5 * s["alu"] and s["alu"] >= s["memory"]
            dispatch["bound"] = (
                "alu" if is_rounding else max(("alu", "memory", "latency"), key=s.get)
            )
            families[dispatch["name"]] += dispatch["us"]
            bounds[dispatch["bound"]] += dispatch["us"]
        together.clear()
        parts["kernels"] += time
        return time

    for event in events:
        kind, cost = event["kind"], 0.0
        if kind == "dispatch":
            event["size"] = size(event, card, cache)
            together.append(event)
            parts["launches_and_barriers"] += (cost := card.dispatch_us)
        elif kind in ("barrier", "other_barrier"):
            batch += drain()
            parts["launches_and_barriers"] += (cost := card.barrier_us)
        elif kind in ("upload", "download"):
            parts["transfers"] += (cost := 2 + event["n"][0] / card.link_gbs / 1e3)
        elif kind in ("submit", "wait"):
            host += (event["n"][0] - last_ns) / 1e3 * host_scale
            last_ns = event["n"][0]
            if kind == "submit":
                host += card.submit_us
                gpu = done[event["n"][1]] = max(gpu, host) + batch + drain()
                batch = 0.0
            elif (end := done.get(event["n"][1], 0.0) + card.wake_us) > host:
                host = end
        batch += cost
    host += (ended_ns - last_ns) / 1e3 * host_scale
    return {
        "step": max(host, gpu),
        "gpu": sum(parts.values()),
        "parts": parts,
        "families": families,
        "bounds": bounds,
    }
