"""Times a command by the clock, with the peak memory of all its processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from pulse990.tasks.runs.measurements import measure_memory
from pulse990.tasks.runs.record import list_runs
from pulse990.tasks.storage.workspace import WorkspacePaths

EXECUTABLE = str(Path(sys.executable).with_name("pulse990"))


def measure(*command: object) -> tuple[float, int]:
    """Return the seconds and the peak bytes."""
    # Otherwise this command would pay for writing the previous one's files to disk.
    os.sync()
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            peak = max(peak, measure_memory(process))
            time.sleep(0.02 if time.perf_counter() - started < 5 else 0.2)
        if process.returncode:
            log.seek(0)
            sys.exit("".join(log.readlines()[-20:]))
    return time.perf_counter() - started, peak


def print_measurement(
    label: str, *arguments: object, executable: str = EXECUTABLE, by_stage: bool = False
) -> float:
    seconds, peak = measure(executable, *arguments)
    print(f"{label:44} {seconds:7.1f} s {peak / 1e9:5.2f} GB", flush=True)
    if by_stage:
        stages = list_runs(WorkspacePaths.locate())[0].measurements
        for stage in stages:
            print(
                f"  {stage.stage:42} {stage.seconds:7.1f} s {stage.peak_memory_bytes / 1e9:5.2f} GB"
            )
        remainder = seconds - sum(stage.seconds for stage in stages)
        print(f"  {'start-up, publishing and exit':42} {remainder:7.1f} s", flush=True)
    return seconds


def select_workspace(workspace: Path) -> None:
    os.environ["PULSE990_HOME"] = str(workspace)
    for name in ("PULSE990_LAKE", "PULSE990_DASK", "PREFECT_API_URL"):
        os.environ.pop(name, None)
