"""The emulator and the stand-in compilers catch what they claim to."""

import ctypes
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from infini import rt
from support.device_ranks import LIBRARIES
from support.runtime_calls import Resources, call, download

SOURCE = Path(__file__).with_name("faulty_kernels.cu")
# The compiler with its flags, and the runtime's header and library.
SDKS = {
    "nvidia": ("bin/nvcc -arch=sm_80 -Xcompiler=-fPIC", "cuda_runtime.h", "lib64/libcudart.so"),
    "metax": (
        "mxgpu_llvm/bin/mxcc -x maca --maca-path={sdk} -fPIC",
        "mcr/mc_runtime.h",
        "lib/libmcruntime.so",
    ),
}


def compile_kernels(standin, device, output, *flags):
    sdk = standin.folder.parent / "sdk" / device
    command, header, _ = SDKS[device]
    compiler, *own = (word.format(sdk=sdk) for word in command.split())
    own += [f"-DRUNTIME_HEADER=<{header}>", *flags, "-c", SOURCE, "-o", output]
    return subprocess.run([sdk / compiler, *own], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def kernels(standin, device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    result = compile_kernels(standin, device, folder / "k.o")
    assert result.returncode == 0, result.stderr
    runtime = standin.folder.parent / "sdk" / device / SDKS[device][2]
    link = ["c++", "-shared", folder / "k.o", "-Wl,--no-as-needed", runtime, "-o", folder / "k.so"]
    subprocess.run(link, check=True)
    return ctypes.CDLL(str(folder / "k.so"))


@pytest.fixture
def run(kernels, device):
    def run(name, *, wrong):
        x = rt.Tensor.from_dlpack(np.zeros(256, np.float32)).to(device)
        kernels[f"Launch{name}"](ctypes.c_void_p(x.data_ptr()), wrong)
        rt.synchronize(device)
        return x.numpy()

    return run


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("SkipsABarrier", "divergent barrier: of 256 threads, 16 wait"),
        ("MeetsAnotherBarrier", "divergent barrier: threads wait on lines"),
        ("SkipsAShuffle", "divergent warp operation"),
        ("LeavesItsMask", "not in its own mask"),
        ("LoadsMisaligned", "misaligned"),
        ("ReadsPastTheEnd", "outside any allocation"),
        ("PassesSharedMemory", "outside any allocation"),
    ],
)
def test_a_broken_rule_is_reported_with_the_kernel(standin, run, name, report):
    with pytest.raises(RuntimeError, match=f"{name}.*{report}"):
        run(name, wrong=True)
    assert len(standin.take_faults()) == 1
    assert (run(name, wrong=False) == 1).all()


def test_a_fixed_warp_width_is_wrong_on_a_wider_warp(run, device):
    assert (run("AssumesAWarpOf32", wrong=False) == 1).all()
    assert (run("AssumesAWarpOf32", wrong=True) == {"nvidia": 1, "metax": 0.5}[device]).all()


def test_a_missing_barrier_reads_poison(run):
    assert (run("MissesABarrier", wrong=False) == 1).all()
    assert np.isnan(run("MissesABarrier", wrong=True)).any()


def test_an_asynchronous_copy_lands_only_at_its_wait(run, device):
    if device != "nvidia":
        pytest.skip("only NVIDIA has PTX")
    assert (run("MissesTheWaitForACopy", wrong=False) == 1).all()
    assert np.isnan(run("MissesTheWaitForACopy", wrong=True)).all()


@pytest.mark.parametrize(
    ("shape", "code"),
    [
        ((1, 1, 128, 48 << 10), 0),
        ((0, 1, 128, 0), 9),
        ((1, 65536, 128, 0), 9),
        ((1, 1, 1025, 0), 9),
        ((1, 1, 129, 0), 701),
        ((1, 1, 128, 65 << 10), 1),
    ],
)
def test_a_launch_past_a_limit_is_refused(kernels, device, shape, code):
    kernels.LaunchBounded(*shape)
    assert kernels[LIBRARIES[device].runtime_prefix + "GetLastError"]() == code
    rt.synchronize(device)


def test_a_write_into_the_padding_is_found_when_the_memory_is_freed(standin, kernels):
    with Resources() as own:
        x = own.zeros(1020)
        kernels.LaunchSkipsABarrier(ctypes.c_void_p(x), False)
        call("DeviceSynchronize")
        assert download(x, 4).view(np.float32) == 1
    assert standin.take_faults() == ["something wrote just outside an allocation of 1020 bytes"]


@pytest.mark.usefixtures("standin")
def test_the_host_cannot_read_device_memory(device):
    code = f"""
import ctypes, infini.rt
x = infini.rt.Tensor(4, device="{device}")
x.numpy()
print("copied", flush=True)
ctypes.string_at(x.data_ptr(), 1)"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (result.stdout, result.returncode) == (b"copied\n", -signal.SIGSEGV)


def test_a_compiler_refuses_a_flag_that_the_real_one_does(standin, device, tmp_path):
    result = compile_kernels(standin, device, tmp_path / "k.o", "-pthread")
    assert result.returncode != 0
    assert "unsupported option '-pthread'" in result.stderr
