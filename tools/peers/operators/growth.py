"""Whether a call's time and memory grow with its size, and no faster."""

import ctypes
import re
from dataclasses import dataclass
from pathlib import Path

from .measure import Bench, Row

USUAL_ELEMENTS, FACTOR = 1_000_000, 10
SLACK = 2.5  # for leaving the caches, and for a logarithm
FEW_COPIES = 4  # of the operands, which a call may always hold


@dataclass
class Growth:
    usual: Row
    tenfold: Row
    peaks: tuple[int, int]  # bytes

    @property
    def time(self) -> float:
        return self.tenfold.ours / self.usual.ours

    @property
    def work(self) -> float:
        """How the operands grow or, since a product's work outgrows them, the peer's time."""
        moved = self.tenfold.bytes_moved / self.usual.bytes_moved
        return max(moved, self.tenfold.theirs / self.usual.theirs)

    @property
    def copies(self) -> list[float]:
        rows = (self.usual, self.tenfold)
        return [peak / row.bytes_moved for peak, row in zip(self.peaks, rows, strict=True)]

    @property
    def excess(self) -> float:
        """Above 1 is faster than linear."""
        usual, tenfold = self.copies
        return max(self.time / self.work / SLACK, tenfold / max(FEW_COPIES, SLACK * usual))


def resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def peak_bytes(bench: Bench, row: Row) -> int:
    """The fresh memory that one call touches, with its results. It needs Linux."""
    sides = bench.prepare(row)  # which owns the inputs
    bench.tenon.c.tn_device_trim(bench.tenon.scope, b"cpu")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes("VmRSS")
    bench.tenon.seconds(sides.ours, 1)
    return resident_bytes("VmHWM") - before


def measure_growth(bench: Bench, usual: Row, tenfold: Row) -> Growth:
    peaks = []
    for row in (usual, tenfold):
        bench.measure(row)
        peaks.append(peak_bytes(bench, row))
    return Growth(usual, tenfold, (peaks[0], peaks[1]))
