"""The whole flow on simulated extracts, and then the other commands on the same home.

    python benchmarks/scale.py DIRECTORY [--filings N] [--baseline EXECUTABLE] [--dask]

`--baseline` names the pulse990 command of another installation, which runs on the same files.
`--dask` repeats the run with two single-threaded workers on this machine, sharing the home.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from measurement import print_measurement, select_workspace

from pulse990.schemas.states import STATES
from pulse990.tasks.simulate.formats import write_filings
from pulse990.tasks.simulate.organizations import simulate_filings

YEARS = 8
# The year after the last that `pulse990 simulate` writes.
NEXT_YEAR = 2024
# Some years go unfiled and some organizations close.
FILINGS_PER_ORGANIZATION = 0.9 * YEARS
# A month's returns, at 2.4 million filings 50,000.
NEW_RETURNS_PER_FILING = 1 / 48


def select_empty_workspace(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    select_workspace(path)


def measure_gigabytes(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e9


def measure_night(directory: Path, filing_count: int) -> float:
    """Run `nightly` on an archive that continues the same organizations for one more year."""
    shutil.rmtree(month := directory / "month", ignore_errors=True)
    years = range(NEXT_YEAR - YEARS, NEXT_YEAR + 1)
    filings = simulate_filings(round(filing_count / FILINGS_PER_ORGANIZATION), years, 0)
    filings = filings[filings.year == NEXT_YEAR]
    return_count = round(filing_count * NEW_RETURNS_PER_FILING)
    write_filings(filings.sample(return_count, random_state=0), month, "xml")
    del filings
    home = directory / "scale-home"
    (home / "settings.yaml").write_text(json.dumps({"sources": [str(month)]}))
    sizes = {name: measure_gigabytes(home / name) for name in ("lake", "results")}
    seconds = print_measurement(f"a night with {return_count:,} returns", "nightly", by_stage=True)
    for name, size in sizes.items():
        print(f"  {name}/ went from {size:.2f} to {measure_gigabytes(home / name):.2f} GB")
    return seconds


def measure_states(home: Path, **options: Any) -> float:
    """With the same model and lake, only the reports are built."""
    (home / "settings.yaml").write_text(json.dumps({"regions": list(STATES)[:51]}))
    return print_measurement("reports for 50 states and DC", "nightly", **options)


def measure_commands(directory: Path) -> None:
    for command in (["--help"], ["regions", "list"], ["status"], ["lookup", "000000042"]):
        print_measurement(" ".join(command), *command)
    (applicant_path := directory / "one.csv").write_text(
        "ein,year,revenue,expenses,assets,liabilities\n000000042,2024,90000,95000,40000,1000"
    )
    print_measurement("score, one row", "score", applicant_path)
    (grantees_path := directory / "grantees.csv").write_text(
        "\n".join(["ein", *(f"{ein:09}" for ein in range(100, 20_100, 100))])
    )
    print_measurement(
        "portfolio, 200 rows", "portfolio", grantees_path, directory / "portfolio.xlsx"
    )
    print_measurement("scenario", "scenario", "us", "--cut", "contributions=50")
    print_measurement("track", "track")
    program = "import pulse990; pulse990.Workspace().read_table('scores')"
    print_measurement("read_table, in a new process", "-c", program, executable=sys.executable)
    for suffix in ("parquet", "csv", "xlsx"):
        print_measurement(
            f"export scores as {suffix}", "export", "scores", directory / f"scores.{suffix}"
        )


def measure_dask(run_arguments: list[object]) -> float:
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        arguments = [*run_arguments, "--dask", cluster.scheduler_address]
        return print_measurement("on Dask, without the workers' memory", *arguments, by_stage=True)


def main(directory: Path, filings: int, baseline: str | None, dask: bool) -> None:
    directory = directory.resolve()
    shutil.rmtree(files := directory / "scale-files", ignore_errors=True)
    select_empty_workspace(directory / "scale-home")
    simulation = ["--organizations", round(filings / FILINGS_PER_ORGANIZATION), "--years", YEARS]
    print_measurement("simulate", "simulate", files, *simulation, "--format", "table")
    run_arguments = ["run", "--source", files]
    full_run = print_measurement(f"run on {filings:,} filings", *run_arguments, by_stage=True)
    print_measurement("a run with nothing new", *run_arguments)
    measure_commands(directory)
    seconds = {"A night": measure_night(directory, filings)}
    states = measure_states(directory / "scale-home", by_stage=True)
    if baseline:
        select_empty_workspace(directory / "baseline-home")
        baseline_run = print_measurement("baseline", *run_arguments, executable=baseline)
        baseline_states = measure_states(directory / "baseline-home", executable=baseline)
        print(f"The whole run: {full_run / baseline_run:.2f}x the baseline's")
        print(f"The states: {states / baseline_states:.2f}x the baseline's")
    if dask:
        select_empty_workspace(directory / "dask-home")
        seconds["On Dask"] = measure_dask(run_arguments)
    for label, elapsed in seconds.items():
        print(f"{label}: {elapsed / full_run:.2f}x the whole run")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--filings", type=int, default=2_400_000)
    parser.add_argument("--baseline")
    parser.add_argument("--dask", action="store_true")
    main(**vars(parser.parse_args()))
