"""What each stage of a run cost: its time, its peak memory and its row count."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from pydantic import BaseModel

HEADER = ("Stage", "Seconds", "Peak memory", "Rows")
_SAMPLING_INTERVAL_SECONDS = 0.5


class StageMeasurement(BaseModel):
    stage: str
    seconds: float = 0
    # Of the run's process and its descendants. Dask workers are not among them.
    peak_memory_bytes: int = 0
    # In the stage's main output, whether it was built or reused.
    row_count: int | None = None

    def format_cells(self) -> tuple[str, str, str, str]:
        rows = "" if self.row_count is None else f"{self.row_count:,}"
        return self.stage, f"{self.seconds:.1f}", f"{self.peak_memory_bytes / 1e9:.2f} GB", rows


def measure_memory(process: psutil.Process) -> int:
    """Return the resident bytes of `process` and its descendants, without mapped files."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                memory = member.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)
    return total


@contextmanager
def measure_stage(measurements: list[StageMeasurement], stage: str) -> Iterator[StageMeasurement]:
    """Append the block's measurement, also if it fails. The block sets `row_count`."""
    measurement, is_finished = StageMeasurement(stage=stage), threading.Event()

    def sample_memory() -> None:
        while True:
            memory = measure_memory(psutil.Process())
            measurement.peak_memory_bytes = max(measurement.peak_memory_bytes, memory)
            if is_finished.wait(_SAMPLING_INTERVAL_SECONDS):
                return

    sampler, started = threading.Thread(target=sample_memory, daemon=True), time.perf_counter()
    sampler.start()
    try:
        yield measurement
    finally:
        measurement.seconds = round(time.perf_counter() - started, 3)
        is_finished.set()
        sampler.join()
        measurements.append(measurement)
