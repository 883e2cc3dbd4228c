"""The printed report."""

from __future__ import annotations

import statistics

from harness import Timing
from resnet50.peers import AS_INSTALLED

WEFT = "Weft"

# Weft must be at least level with every peer.
THRESHOLD = 1.0


def _print_time(side: str, timing: Timing, shape: list[int]) -> None:
    total = f"{sum(timing.samples):.1f}ms / {len(timing.samples)}"
    print(f"{side} resnet50 time: {timing.mean:.1f}ms (= {total}, input_shape={shape})")


def print_ratios(timings: dict[str, Timing], shape: list[int]) -> bool:
    """Prints Weft against PyTorch as installed and at its best; returns whether it kept up."""
    weft = timings[WEFT]
    peers = {name: timing for name, timing in timings.items() if name != WEFT}
    best = min(peers, key=lambda name: peers[name].mean)
    _print_time(WEFT, weft, shape)
    for name in dict.fromkeys([AS_INSTALLED, best]):
        if name in peers:
            peer = peers[name]
            _print_time(
                "PyTorch" if name == AS_INSTALLED else f"Best PyTorch ({name})", peer, shape
            )
            ratio = peer.mean / weft.mean
            mark = "✔️" if ratio >= THRESHOLD else "❌"
            print(f"{mark} Relative speed: {ratio:.2f} (= {peer.mean:.1f}ms / {weft.mean:.1f}ms)")
    return peers[best].mean / weft.mean >= THRESHOLD


def print_table(cases: dict[int, dict[str, Timing]]) -> None:
    print(f"\nbatch  {'side':20}{'median ms':>10}  {'middle half':19}over Weft's (range of turns)")
    for batch, timings in cases.items():
        for name, timing in timings.items():
            low, high = timing.middle_half
            row = f"{batch:5}  {name:20}{timing.median:10.2f}  {f'{low:.2f} - {high:.2f}':18} "
            if name != WEFT and WEFT in timings:
                ratios = timing.ratios_to(timings[WEFT])
                row += f"{statistics.median(ratios):.2f} ({min(ratios):.2f} - {max(ratios):.2f})"
            print(row.rstrip())
