"""Commands that run under a deadline, and the record of how they ended."""

import contextlib
import json
import os
import signal
import subprocess
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

from .requirements import ROOT


@dataclass(frozen=True)
class Job:
    name: str
    command: tuple
    # A job that hangs is ended then.
    seconds: int = 300
    # What its failure does to the run: "stops" or "fails" it, or only "skips" the stage's rest.
    failure: str = "fails"
    # An exit status that is no failure, but says that no test ran.
    collected_status: int | None = None
    lines_shown: int = 2
    # Whether its standard output is figures, in JSON. Any job may write those to `figures_file`.
    prints_figures: bool = False

    @property
    def stem(self):
        return self.name.replace(" ", "-")


class Record:
    """Works in `logs`, and leaves `figures.json` and `logs.tar.gz` in `out`."""

    def __init__(self, logs, out, seconds, facts):
        self._logs, self._out, self._facts = logs, out, facts
        self._deadline = time.monotonic() + seconds
        self.jobs = {}
        for folder in (logs, out):
            folder.mkdir(parents=True, exist_ok=True)

    def figures_file(self, stem):
        return self._logs / f"{stem}.json"

    def run(self, jobs):
        """Runs them at once, and returns those that did not pass."""
        start = time.monotonic()
        if start >= self._deadline:
            self.jobs |= {job.name: {"verdict": "NOT RUN"} for job in jobs}
            print(f"== {', '.join(job.name for job in jobs)}: NOT RUN, as the deadline has passed")
            return list(jobs)
        print(f"Running {', '.join(job.name for job in jobs)}", flush=True)
        with contextlib.ExitStack() as stack:
            running = [(job, stack.enter_context(self._started(job))) for job in jobs]
            return [job for job, process in running if not self._await(job, process, start)]

    def save(self):
        """Each file is replaced whole, so a run that is killed leaves those of its last stage."""
        for name, entry in self.jobs.items():
            with contextlib.suppress(OSError, ValueError):
                entry["figures"] = json.loads(self.figures_file(Job(name, ()).stem).read_text())
        partial = self._out / "partial"
        partial.write_text(json.dumps(self._facts | {"jobs": self.jobs}, indent=1))
        partial.replace(self._out / "figures.json")
        with tarfile.open(partial, "w:gz") as archive:
            archive.add(self._logs, "logs")
        partial.replace(self._out / "logs.tar.gz")

    def _log(self, job):
        return self._logs / f"{job.stem}.log"

    @contextlib.contextmanager
    def _started(self, job):
        self.jobs[job.name] = {"verdict": "INTERRUPTED"}
        with contextlib.ExitStack() as stack:
            log = output = stack.enter_context(self._log(job).open("w"))
            if job.prints_figures:
                output = stack.enter_context(self.figures_file(job.stem).open("w"))
            options = {"cwd": ROOT, "stdout": output, "stderr": log, "start_new_session": True}
            process = stack.enter_context(subprocess.Popen(job.command, **options))
            stack.callback(_end, process)
            yield process

    def _await(self, job, process, start):
        try:
            left = min(start + job.seconds, self._deadline) - time.monotonic()
            verdicts = {0: "passed", job.collected_status: "collected"}
            verdict = verdicts.get(process.wait(max(0, left)), "FAILED")
        except subprocess.TimeoutExpired:
            verdict = "TIMED OUT"
        _end(process)
        seconds = round(time.monotonic() - start)
        self.jobs[job.name] = {"verdict": verdict, "seconds": seconds}
        lines = self._log(job).read_text(errors="replace").splitlines()
        is_well = verdict in ("passed", "collected")
        shown = lines[-job.lines_shown if is_well else -40 :]
        print("\n".join([f"== {job.name}: {verdict} within {seconds} s", *shown]), flush=True)
        return is_well


def _end(process):
    """Ends whatever is left of it. Ninja's children, among others, have groups of their own."""
    for _ in range(100):
        if not (members := _session(process.pid)):
            return
        for member in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(member, signal.SIGKILL)
        time.sleep(0.01)


def _session(leader):
    """Its processes that still run."""
    members = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, _, _, session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
            if int(session) == leader and state != "Z":
                members.append(int(folder.name))
    return members
