"""`infini generate` with a rank in each process."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from infini._cli import main
from infini._cli.console import _VISIBLE
from infini.llm import Model
from infini.llm._conversation import Conversation
from infini.llm._requests.options import Options
from support.checkpoints import save_endless_model

COMMAND = ["-m", "infini", "generate", "--raw"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_endless_model(tmp_path_factory.mktemp("endless"))


def test_a_sampled_answer_to_stdin_is_printed_once_and_equals_that_of_threads(mpirun, checkpoint):
    options = ["--max-new-tokens", 24, "--temperature", 1.5, "--seed", 3, "--json"]
    status, out, err = mpirun.run(2, *COMMAND, "--model", checkpoint, *options, stdin=b"hello\n")
    assert status == 0, err
    model = Model.load(checkpoint, tp=2)
    expected = model.generate("hello", raw=True, max_new_tokens=24, temperature=1.5, seed=3)
    assert json.loads(out)["text"] == expected.finish()
    assert json.loads(out)["token_ids"] == expected.token_ids


def test_a_chat_is_printed_once_and_equals_that_of_threads(mpirun, checkpoint):
    command = ["-m", "infini", "chat", "--model", checkpoint, "--max-new-tokens", 8]
    status, out, err = mpirun.run(2, *command, stdin=b"hello\nagain\n")
    assert status == 0, err
    conversation = Conversation(Model.load(checkpoint, tp=2), Options(max_new_tokens=8))
    answers = [conversation.ask(text).finish() for text in ("hello", "again")]
    # Open MPI gives a rank a terminal.
    assert out.translate(_VISIBLE).split() == "\n".join(answers).translate(_VISIBLE).split()
    assert err.count(" cached") == 1


CROWDED = """
import json, os, sys
from infini.llm import Model
model = Model.load(sys.argv[1], tp=2, cache_tokens=160, draft=sys.argv[2] or None)
options = {"max_new_tokens": 60, "logprobs": 1, "logit_bias": {1: 9, 2: 9}}
answers = model.generate([[1, 2] * 20 + [index] for index in range(6)], **options)
answers.append(model.generate([3], regex="[a-c]{9}", logprobs=1))
dropped = model.generate([4], **options)
failing = model.generate([5], regex="a", logit_bias={64: -1e999})
next(answers[0])
if "1" not in (os.environ.get("PMI_RANK"), os.environ.get("OMPI_COMM_WORLD_RANK")):
    del dropped  # As when only one process has collected its garbage.
report = [(each.finish(), each.logprobs) for each in answers]
report.append(model.generate([1, 2], **options).finish())
counts = model._loop.engine.counts()
assert counts.preemptions and counts.right_guesses and failing.finish_reason == "error"
with open(f"{sys.argv[3]}/{os.getpid()}.json", "w") as file:
    json.dump(report, file)
"""


@pytest.mark.parametrize("drafts", [False, True])
def test_all_processes_schedule_alike(mpirun, checkpoint, tmp_path, drafts):
    arguments = ["-c", CROWDED, checkpoint, checkpoint if drafts else "", tmp_path]
    status, _, err = mpirun.run(2, *arguments)
    assert status == 0, err
    subprocess.run([sys.executable, *arguments], check=True)
    first, *others = (json.loads(path.read_text()) for path in tmp_path.glob("*.json"))
    assert others == [first, first]


def test_a_conflicting_tp_is_reported_once(mpirun, checkpoint):
    status, _, err = mpirun.run(2, *COMMAND, "--model", checkpoint, "--tp", 3, "hello")
    assert status != 0
    assert err.count("infini: error:") == 1
    assert "--tp must be left out or be 2" in err


# Rank 1 first runs the statement in its first argument.
WITH_A_TWIST = """
import os, sys
from infini._cli import main
if "1" in (os.environ.get("PMI_RANK"), os.environ.get("OMPI_COMM_WORLD_RANK")):
    exec(sys.argv[1])
sys.exit(main(["generate", "--raw", "--max-new-tokens", "900000", "hello", *sys.argv[2:]]))
"""


def test_an_error_on_one_rank_ends_the_job(mpirun, checkpoint):
    twist = "sys.argv += ['--dtype', 'int3']"
    status, _, err = mpirun.run(2, "-c", WITH_A_TWIST, twist, "--model", checkpoint)
    assert status != 0
    assert err.count("infini: error:") == 1
    assert "rank 1: dtype must be one of" in err


@pytest.mark.parametrize("command", [[*COMMAND, "hello"], ["-m", "infini", "serve", "--port", 0]])
def test_a_loading_error_of_all_ranks_is_printed_once(mpirun, tmp_path, command):
    status, _, err = mpirun.run(3, *command, "--model", tmp_path)
    assert status != 0
    assert err.count("infini: error:") == 1
    assert "config.json" in err


def test_ctrl_c_on_the_launcher_never_ends_with_0(mpirun, checkpoint):
    # MPICH's loses the ranks' status about every other time.
    for _ in range(6 if mpirun.family == "mpich" else 1):
        process = mpirun.start(2, *COMMAND, "--model", checkpoint, "--max-new-tokens", 900000, "hi")
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
        assert process.returncode == (130 if mpirun.family == "mpich" else 1)


def test_ctrl_c_on_one_rank_ends_the_job(mpirun, checkpoint, tmp_path):
    pid_file = tmp_path / "pid"
    twist = f"print(os.getpid(), file=open({str(pid_file)!r}, 'w'), flush=True)"
    twist += "; os.environ['INFINI_CCL_TRANSPORT'] = 'mpi'"
    process = mpirun.start(2, "-c", WITH_A_TWIST, twist, "--model", checkpoint)
    assert process.stdout.read(1)
    os.kill(int(pid_file.read_text()), signal.SIGINT)
    _, err = process.communicate(timeout=60)
    assert process.returncode != 0
    assert b"Traceback" not in err


WAITING_FOR_A_SLEEPER = """
import os, signal, sys, time
from infini.llm import Model
os.environ["INFINI_CCL_TRANSPORT"] = "mpi"
model = Model.load(sys.argv[1], tp=2)
if "1" in (os.environ.get("PMI_RANK"), os.environ.get("OMPI_COMM_WORLD_RANK")):
    time.sleep(600)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    model.logits([1])
except KeyboardInterrupt:
    sys.exit("the wait was interrupted")
"""


def test_a_signal_ends_a_wait_for_another_process(mpirun, checkpoint):
    _, _, err = mpirun.run(2, "-c", WAITING_FOR_A_SLEEPER, checkpoint)
    assert "the wait was interrupted\n" in err


TOO_BIG_TOGETHER = """
import dataclasses, os, sys
from infini import _core
from infini.llm import Model

def with_a_huge_vocabulary(stack, *others, make=_core.ModelRunner):
    # The embedding and the head take 1.2 times the memory.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    vocabulary = int(0.6 * memory) // (4 * 64)  # Rows of 54 are padded to that.
    rows = dataclasses.replace(stack.embedding, shape=(vocabulary, 54))
    return make(dataclasses.replace(stack, embedding=rows), *others)

with_a_huge_vocabulary.check_ranks = _core.ModelRunner.check_ranks
_core.ModelRunner = with_a_huge_vocabulary
try:
    Model.load(sys.argv[1], tp=2)
except MemoryError as error:
    sys.stdout.write(f"{error}\\n")
"""


def test_processes_on_one_host_count_their_memory_together(mpirun, checkpoint):
    status, out, err = mpirun.run(2, "-c", TOO_BIG_TOGETHER, checkpoint)
    assert status == 0, err
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    needed = re.findall(r"weights need ([\d.]+) GiB of memory on the host", out)
    assert list(map(float, needed)) == pytest.approx([1.2 * memory] * 2, rel=0.01)


def test_doctor_lists_the_backend(mpirun, capsys):
    assert main(["doctor", "--json"]) == 0
    backends = {each["name"]: each for each in json.loads(capsys.readouterr().out)["backends"]}
    name, library = ("mpich", "MPICH") if mpirun.family == "mpich" else ("ompi", "Open MPI")
    assert backends[name]["details"]["library"].startswith(library)
