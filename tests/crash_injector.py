"""Runs a command, and kills it with SIGKILL at the first write that no earlier attempt reached."""

import multiprocessing
import os
import re
import signal
import sys
import threading

# Each attempt is forked from a process that has imported these, which take seconds.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pulse990.flows.forecast", "pulse990.tasks.validate.suite", "pulse990.tasks.train.build"]
)


def run_until_new_write(arguments, crash_points_path):
    """Return the attempt's exit code and its log."""
    log_path = crash_points_path.with_suffix(".log")
    process = _CONTEXT.Process(
        target=_run_command,
        args=(list(map(str, arguments)), os.environ["PULSE990_HOME"], crash_points_path, log_path),
    )
    process.start()
    process.join()
    return process.exitcode, log_path.read_text()


def _run_command(arguments, home, crash_points_path, log_path):
    from pulse990.flows.cli.main import main

    crash_points = crash_points_path.read_text().splitlines()
    kill_lock = threading.Lock()

    def kill_at_new_write(event, details):
        if event == "os.rename":
            path = str(details[1])
        elif event == "open" and details[2] & os.O_CREAT and "/scratch/" in str(details[0]):
            path = str(details[0])
        else:
            return
        pattern = r"\d{8}-\d{6}-\w{4}|\.\w{8}-|[0-9a-f]{8,}|year=\d+"
        crash_point = re.sub(pattern, "", path.removeprefix(home))
        if path.startswith(home) and crash_point not in crash_points:
            # Never released, or another thread could truncate the file just as the process dies.
            kill_lock.acquire()
            crash_points_path.write_text("\n".join([*crash_points, crash_point]))
            os.kill(os.getpid(), signal.SIGKILL)

    os.dup2(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
    os.environ["PULSE990_HOME"], sys.argv = home, ["pulse990", *arguments]
    sys.addaudithook(kill_at_new_write)
    main()
