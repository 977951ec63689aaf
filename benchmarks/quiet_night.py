"""A night with nothing new, beside a trivial Prefect flow: whole processes, on one server.

python benchmarks/quiet_night.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measurement import EXECUTABLE, select_workspace

from pulse990.flows.server.launcher import (
    LOOPBACK,
    Server,
    find_free_port,
    prepare_environment,
    use_own_server,
)
from pulse990.tasks.storage.workspace import WorkspacePaths

ROUNDS = 5
TRIVIAL = "from prefect import flow, task\n@task\ndef t(): pass\n@flow\ndef f(): t()\nf()"


def measure_seconds(*command: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        workspace, port = WorkspacePaths(Path(directory)), find_free_port()
        select_workspace(workspace.root)
        prepare_environment(workspace)
        use_own_server(workspace, f"http://{LOOPBACK}:{port}/api")
        server = Server(workspace, "persistent", LOOPBACK, port)
        try:
            server.wait_until_ready()
            measure_seconds(EXECUTABLE, "simulate", f"{directory}/inbox", "--organizations", "2000")
            workspace.settings.write_text("sources: [inbox]\nregions: [ny, mohawk-valley]")
            measure_seconds(EXECUTABLE, "nightly")
            rounds = [
                (
                    measure_seconds(EXECUTABLE, "nightly"),
                    measure_seconds(sys.executable, "-c", TRIVIAL),
                )
                for _ in range(ROUNDS)
            ]
        finally:
            server.stop()
    night, trivial = map(min, zip(*rounds, strict=True))
    print(f"quiet night {night:.2f} s, trivial flow {trivial:.2f} s: {night / trivial:.2f}x")


if __name__ == "__main__":
    main()
