import argparse
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from . import requirements
from .jobs import Record
from .stages import STAGES, Stages

WORK = requirements.ROOT / "build/gpu-hardware"


def parse(arguments):
    parser = argparse.ArgumentParser(prog="make test-gpu GPU_ARGS=")
    add = parser.add_argument
    add("--stages", nargs="+", choices=STAGES, default=STAGES, help="they run in this order")
    add("--deadline", type=float, default=570, metavar="SECONDS", help="for all (default: 570)")
    add("--out", type=Path, default=WORK / "results", metavar="FOLDER", help="for the two results")
    add("--wheels", type=Path, metavar="FOLDER", help="packages that are missing or too old")
    add("--rehearse", action="store_true", help="run on the CPU, which needs no GPU")
    return parser.parse_args(arguments)


def prepend(variable, *folders):
    os.environ[variable] = ":".join(map(str, filter(None, [*folders, os.environ.get(variable)])))


def use_wheels(folder):
    """They come before this Python's own packages, which stay as they are."""
    wheels, site = sorted(folder.glob("*.whl")), WORK / "wheels"
    if not wheels:
        sys.exit(f"--wheels must be a folder of wheels, but {folder} has none")
    shutil.rmtree(site, ignore_errors=True)
    install = (sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps")
    subprocess.run([*install, "--target", site, *wheels], check=True)
    sys.path.insert(0, str(site))
    prepend("PYTHONPATH", site)
    prepend("PATH", site / "bin")


def check_machine(options):
    """Returns the facts for the record."""
    gpus = requirements.gpus()
    if not (gpus or options.rehearse):
        sys.exit(
            "make test-gpu needs an NVIDIA GPU, but nvidia-smi lists none. Nothing was run.\n"
            "GPU_ARGS=--rehearse and make test-gpu-emulated need no GPU."
        )
    if options.wheels:
        use_wheels(options.wheels)
    versions = requirements.versions(on_gpu=not options.rehearse)
    faults = requirements.faults(versions)
    is_sanitized = "sanitizers" in options.stages and not options.rehearse
    if is_sanitized and not shutil.which("compute-sanitizer"):
        faults.append("compute-sanitizer is missing, which only the stage sanitizers needs")
    if "build" not in options.stages and not (WORK / "site/infini").exists():
        faults.append("the stage build has not run")
    if faults:
        sys.exit(
            f"make test-gpu downloads nothing, and with {sys.executable}: {'; '.join(faults)}.\n"
            "--wheels FOLDER brings Python packages."
        )
    found = {name: version for name, (version, _) in versions.items()}
    python = {"python": platform.python_version()}
    return {"rehearsal": options.rehearse, "gpus": gpus, "versions": python | found}


def run(record, stages, names):
    """Returns the names of the jobs that fail the run."""
    failed = []
    for name in sorted(set(names), key=STAGES.index):
        try:
            for jobs in getattr(stages, name)():
                unwell = record.run(jobs)
                failed += [job.name for job in unwell if job.failure != "skips"]
                if any(job.failure == "stops" for job in unwell):
                    return failed
                if any(job.failure == "skips" for job in unwell):
                    break
        finally:
            record.save()
    return failed


def main(arguments=None):
    options = parse(arguments)
    # As an exception, which ends the jobs and saves the record on its way.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped by SIGTERM."))
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}:{toolkit}"
    os.environ |= {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    facts = check_machine(options)

    shutil.rmtree(WORK / "logs", ignore_errors=True)
    record = Record(WORK / "logs", options.out.absolute(), options.deadline, facts)
    device = "cpu" if options.rehearse else "nvidia"
    stages = Stages(device, len(facts["gpus"]), WORK, record.figures_file)
    prepend("PYTHONPATH", stages.site)
    # pip puts our libraries apart from PyTorch's, where they cannot find its CUDA by themselves.
    wheels = (each for folder in sys.path for each in Path(folder).absolute().glob("nvidia/*/lib"))
    prepend("LD_LIBRARY_PATH", *wheels)
    failed = run(record, stages, options.stages)
    print(*(f"{entry['verdict']:<10} {name}" for name, entry in record.jobs.items()), sep="\n")
    print(f"figures.json and logs.tar.gz are in {options.out}.")
    if len(facts["gpus"]) == 1:
        print("There is one GPU, so no collective ran between two.")
    sys.exit(f"Not passed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
