"""Turns the parts of preprocessed CUDA that are not C++ into calls of the emulator.

No line is added or removed, so the host compiler's messages point into the original source.
"""

import re

GPU = "::standin::gpu::"
STRING = r'"(?:[^"\\\n]|\\.)*"'
PARENTHESES = r"\([^()]*\)"
for _ in range(6):
    PARENTHESES = rf"\((?:[^()]|{PARENTHESES})*\)"
LINE_MARKER = re.compile(r"^# \d+ .*$", re.MULTILINE)


class UnsupportedError(Exception):
    pass


def without_markers(text):
    return " ".join(LINE_MARKER.sub("", text).split())


def line_breaks(text):
    """The line breaks and line markers of `text`, alone."""
    return "\n".join(line if LINE_MARKER.match(line) else "" for line in text.split("\n"))


def rewrite_kernel(match):
    head = match[0].replace("__global__", "")
    bounds = ""
    if found := re.search(rf"__launch_bounds__\s*({PARENTHESES})", head):
        bounds = ", " + without_markers(found[1])[1:-1]
        head = head.replace(found[0], line_breaks(found[0]))
    if head.endswith(";"):
        return head
    return f"{head} if ({GPU}Describes(__func__, __PRETTY_FUNCTION__{bounds})) return;"


def rewrite_shared(match):
    declaration = without_markers(match["before"] + match["after"])
    name = re.search(r"(\w+)\s*(\[.*)?$", re.sub(PARENTHESES, "", declaration))[1]
    holder, variable = f"{name}_holder", f"{name}_variable"
    if "extern" in declaration.split():
        element = re.sub(r"\bextern\b|\[\s*\]", "", declaration)
        text = (
            f"struct {holder} {{ {element}; }}; static decltype({holder}::{name})* {name};"
            f" {name} = static_cast<decltype({name})>({GPU}position.dynamic_shared);"
        )
    else:
        member = re.sub(r"\bstatic\b", "", declaration)
        text = (
            f"struct {holder} {{ {member}; }}; static {GPU}SharedVariable"
            f" {variable}(sizeof({holder}), alignof({holder})); static auto& {name} ="
            f" static_cast<{holder}*>({variable}.bytes)->{name}; {variable}.Declare();"
        )
    return text + line_breaks(match[0])


def mma(match, operands):
    results, inputs = operands[:4], operands[4:]
    stores = "".join(f"{result} = ptx_.c[{i}]; " for i, result in enumerate(results))
    return (
        f"{GPU}MmaFragments ptx_ = {{{', '.join(inputs)}}};"
        f" {GPU}Mma({GPU}Half::k{match[1].title()}, ptx_); {stores}"
    )


def ldmatrix(match, operands):
    *results, address = operands
    stores = "".join(f"{result} = ptx_[{i}]; " for i, result in enumerate(results))
    return (
        f"std::uint32_t ptx_[{match[1]}];"
        f" {GPU}LoadMatrices({match[1]}, {int(bool(match[2]))}, {address}, ptx_); {stores}"
    )


def copy_async(_, operands):
    to, source, size = operands[:3]
    return f"{GPU}CopyAsync({to}, (std::uintptr_t){source}, {size}, {operands[-1]});"


INSTRUCTIONS = {
    r"mma\.sync\.aligned\.m16n8k16\.row\.col\.f32\.(f16|bf16)\.\1\.f32": mma,
    r"ldmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.shared\.b16": ldmatrix,
    r"cp\.async\.c[ag]\.shared\.global": copy_async,
    r"cp\.async\.commit_group": lambda *_: f"{GPU}CommitCopies();",
    r"cp\.async\.wait_group": lambda _, operands: f"{GPU}WaitForCopies({operands[0]});",
    r"cp\.async\.wait_all": lambda *_: f"{GPU}CommitCopies(); {GPU}WaitForCopies(0);",
    r"ex2\.approx(\.ftz)?\.f32": lambda _, operands: f"{operands[0]} = exp2f({operands[1]});",
}


def rewrite_asm(match, has_ptx):
    if not has_ptx:
        raise UnsupportedError("this compiler takes no PTX")
    template, rest = re.match(rf"((?:\s*{STRING})+)(.*)", without_markers(match[1])[1:-1]).groups()
    template = "".join(piece[1:-1] for piece in re.findall(STRING, template))
    opcode, _, fields = re.sub(r"\\[nt]|;", " ", template).strip().partition(" ")
    bound = re.findall(rf"{STRING}\s*({PARENTHESES})", rest)
    operands = [bound[int(x[1:])] if x[0] == "%" else x for x in re.findall(r"%?\d+", fields)]
    for pattern, translate in INSTRUCTIONS.items():
        if found := re.fullmatch(pattern, opcode):
            return f"do {{ {translate(found, operands)} }} while (false){line_breaks(match[0])}"
    raise UnsupportedError(f"the emulator lacks the instruction {opcode}")


def rewrite(text, has_ptx):
    """The compiler defines `asm` as `__ptx__`, which tells it from the C library's `__asm__`."""
    # `kernel<<<shape>>>(arguments)` becomes `kernel ->* Configure(shape)(arguments)`.
    text = re.sub(r"(?<!operator)<<<([^;]*?)>>>(?=\s*\()", rf" ->* {GPU}Configure(\1)", text)
    text = re.sub(
        rf"__(?:global__|launch_bounds__)(?:[^;{{(]|{PARENTHESES})*[;{{]", rewrite_kernel, text
    )
    text = re.sub(
        r"(?P<before>(?:(?:extern|static|alignas\(\w+\)) +)*)__shared__(?P<after>[^;]*);",
        rewrite_shared,
        text,
    )
    return re.sub(
        rf"__ptx__\s*(?:volatile|__volatile__)?\s*({PARENTHESES})",
        lambda match: rewrite_asm(match, has_ptx),
        text,
    )
