"""The generated operators against PyTorch on its own samples: `make test-opinfo`.

Prints which operators ran, and why each of the others did not.
"""

import argparse
import sys
import textwrap
import warnings
from collections import Counter, defaultdict

import torch
from infini import ops
from infini._cli.selftest_calls import CALLS as NATIVE
from torch.utils._pytree import tree_map_only

from .forms import forms_of, inputs_of, overloads_of
from .recording import recorded_calls
from .replay import RejectedError, replay

# So that the sweep cannot pass by skipping.
FLOOR = 530
FEW_CALLS = 8

# An operator goes under the first of these that applies.
FAILED = "FAILED"
RAN = "ran, and agreed with PyTorch"
REJECTED = "PyTorch rejects the samples in this form"
UNUSUAL = "the samples or results are complex, sparse or quantized"
OTHER_OVERLOADS = "the samples reach only overloads that write no tensor"
NO_KERNEL = "no sample, and no kernel for dense tensors on the CPU"
NO_SAMPLE = "no sample"
CLASSES = (FAILED, RAN, REJECTED, UNUSUAL, OTHER_OVERLOADS, NO_KERNEL, NO_SAMPLE)


def generated_operators():
    functions = (name for name in dir(ops) if name.islower() and not name.startswith("_"))
    return [name for name in functions if name not in NATIVE and overloads_of(name)]


def described(arguments):
    return str(tree_map_only(torch.Tensor, lambda t: f"{t.dtype}{list(t.shape)}", arguments))


def runs_on_the_cpu(name):
    """Generated `out` overloads have a kernel everywhere, which calls one of the others."""
    overloads = [each for each in overloads_of(name) if torch._C._dispatch_has_kernel(each.name())]
    written = [each for each in overloads if torch.Tag.generated not in each.tags]
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key
    return any(has_kernel(each.name(), "CPU") for each in written)


class Sweep:
    def __init__(self, full):
        self.full = full
        self.outcomes = {name: set() for name in generated_operators()}
        self.tried = set()
        self.agreed = Counter()
        self.failures = {}

    def offer(self, name, call):
        if name not in self.outcomes:
            return
        outcomes = self.outcomes[name]
        outcomes.add(OTHER_OVERLOADS)
        for form in forms_of(name):
            if inputs_of(form.overload) == call.inputs and form not in self.failures:
                outcomes.add(UNUSUAL if call.arguments is None else self.attempt(name, form, call))

    def attempt(self, name, form, call):
        if not self.full and self.agreed[form] >= FEW_CALLS:
            return None
        if (key := (form, described(call.arguments))) in self.tried:
            return None
        self.tried.add(key)
        try:
            replay(name, form, call)
        except RejectedError:
            return REJECTED
        except Exception as error:
            self.failures[form] = f"{form.name} {key[1]}\n  {type(error).__name__}: {error}"
            return FAILED
        self.agreed[form] += 1
        return RAN

    def classes(self):
        names = defaultdict(list)
        for name, outcomes in self.outcomes.items():
            otherwise = NO_SAMPLE if runs_on_the_cpu(name) else NO_KERNEL
            names[next(filter(outcomes.__contains__, CLASSES), otherwise)].append(name)
        return names


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="every sample, in more dtypes")
    sweep = Sweep(parser.parse_args().full)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # This also fills new memory, so that what an operator leaves undefined compares equal.
    torch.use_deterministic_algorithms(True, warn_only=True)
    for call in recorded_calls(sweep.full):
        # A view's samples serve the operator that copies that view.
        for name in (call.name, call.name + "_copy"):
            sweep.offer(name, call)

    names = sweep.classes()
    print(f"PyTorch {torch.__version__}: {len(sweep.outcomes)} generated operators")
    print(f"{sweep.agreed.total()} calls of {len(+sweep.agreed)} overloads agreed")
    for title in filter(names.get, CLASSES):
        print(f"\n{len(names[title])}: {title}\n{textwrap.fill(' '.join(names[title]), 100)}")
    if sweep.failures:
        sys.exit("\n".join(sweep.failures.values()))
    if len(names[RAN]) < FLOOR:
        sys.exit(f"At least {FLOOR} operators must run, but {len(names[RAN])} did")


main()
