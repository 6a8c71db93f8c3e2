"""A vendor's compiler: checks its flags, rewrites the source, and runs the host's compiler.

Usage: main.py VENDOR SDK HOST_COMPILER OPTIMIZATION [the vendor's arguments]
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from rewrite import UnsupportedError, rewrite

TAKES_A_VALUE = {"-x", "-o", "-MF", "-MT", "-I", "-D", "-isystem", "-Xcompiler", "-Xptxas"}
FOR_THE_HOST = r"-[DI].+|-isystem.+|-std=c\+\+17|-g1?"
CLANG = r"-fPIC|-fvisibility=hidden|-W[\w=-]+"

# For each vendor: the flags that it needs, others that it takes, and its macros.
DIALECTS = {
    "nvidia": (
        [r"-arch=(sm_(7[5-9]|[89]\d|1\d\d)[af]?|all|all-major)|-gencode=arch=compute_\w+,code=\w+"],
        r"-Xcompiler.+|-Xptxas.+|--expt-relaxed-constexpr|-ccbin=.+|-lineinfo|-xcu",
        ["__CUDACC__", "__NVCC__", "__CUDA_ARCH__=800"],
    ),
    "iluvatar": (
        ["-xivcore", r"--cuda-gpu-arch=ivcore(11|20|30)", "--cuda-path={sdk}"],
        CLANG,
        ["__CUDACC__", "__ILUVATAR__", "__CUDA_ARCH__=710"],
    ),
    "metax": (
        ["-xmaca", "--maca-path={sdk}"],
        rf"{CLANG}|--offload-arch=xcore1[06]00",
        ["__MACA__", "__MACA_ARCH__=1000"],
    ),
    "moore": (["-xmusa", r"--offload-arch=mp_(21|22|31)"], CLANG, ["__MUSA_ARCH__=220"]),
    "hygon": (
        ["-xhip", r"--offload-arch=gfx9(06|28|36|38)"],
        rf"{CLANG}|-pthread",
        ["__HIPCC__", "__HIP_DEVICE_COMPILE__"],
    ),
}

CHECKS = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
# Signed sums wrap and types are punned freely on a GPU, and no kernel reads errno.
SEMANTICS = ["-fno-strict-aliasing", "-fwrapv", "-fno-math-errno"]


def join_values(arguments):
    """`-o x` becomes `-ox`."""
    rest = iter(arguments)
    return [each + next(rest, "") if each in TAKES_A_VALUE else each for each in rest]


def value_of(option, flags):
    return next((flag.removeprefix(option) for flag in flags if flag.startswith(option)), None)


def check_flags(vendor, sdk, flags):
    needed, optional, _ = DIALECTS[vendor]
    needed = [pattern.replace("{sdk}", re.escape(sdk)) for pattern in ["-c", "-o.+", *needed]]
    known = "|".join([*needed, optional, FOR_THE_HOST, r"-O[0-3]|-MD|-M[FT].+"])
    for flag in flags:
        if not re.fullmatch(known, flag):
            raise UnsupportedError(f"unknown or unsupported option '{flag}'")
    for pattern in needed:
        if not any(re.fullmatch(pattern, flag) for flag in flags):
            raise UnsupportedError(f"an option that matches '{pattern}' is missing")


def compile_file(vendor, sdk, host_compiler, optimization, *arguments):
    arguments = join_values(arguments)
    flags = [each for each in arguments if each.startswith("-")]
    (source,) = (each for each in arguments if each not in flags)
    check_flags(vendor, sdk, flags)
    output = value_of("-o", flags)
    position_independent = any("-fPIC" in flag for flag in flags)
    code = [optimization, *CHECKS, *SEMANTICS, "-fPIC" if position_independent else "-fno-PIC"]
    code += [
        "-std=c++17",
        "-fvisibility=hidden",
        *(flag for flag in flags if flag[:2] == "-g" and len(flag) < 4),
    ]

    macros = [*DIALECTS[vendor][2], "STANDIN_DEVICE_FILE", "asm=__ptx__", "__restrict__="]
    preprocess = [host_compiler, "-E", "-xc++", source, *code, f"-isystem{sdk}/include"]
    preprocess += [f"-D{macro}" for macro in macros]
    preprocess += [flag for flag in flags if re.fullmatch(FOR_THE_HOST, flag)]
    if "-MD" in flags:
        preprocess += [
            "-MD",
            "-MF",
            value_of("-MF", flags),
            "-MT",
            value_of("-MT", flags) or output,
        ]
    text = subprocess.run(preprocess, check=True, stdout=subprocess.PIPE, text=True).stdout

    rewritten = Path(f"{output}.ii")
    rewritten.write_text(rewrite(text, has_ptx=vendor == "nvidia"))
    launcher = os.environ.get("CMAKE_CXX_COMPILER_LAUNCHER", "").split()
    subprocess.run([*launcher, host_compiler, *code, "-c", rewritten, "-o", output], check=True)
    rewritten.unlink()


if __name__ == "__main__":
    try:
        compile_file(*sys.argv[1:])
    except UnsupportedError as error:
        sys.exit(f"error: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
