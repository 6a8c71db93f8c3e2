"""Changes to a recorded line that no caller can notice."""

import re

_SIGNATURE = re.compile(r"([^(]*)\((.*)\)")
_REQUIREMENT = re.compile(r"(.*) requires \((.*)\)")


def _parameters(listing):
    """Those that go by position, and those that go only by name."""
    parameters = re.split(r", (?![^()\[\]]*[)\]])", listing) if listing else []
    star = parameters.index("*") if "*" in parameters else len(parameters)
    return parameters[:star], parameters[star + 1 :]


def _serves(new, old):
    return new == old or new.startswith(f"{old}=")


def extends_signature(new, old):
    """Whether `new` is `old` with more defaults, or more parameters that no call has to give."""
    new, old = (_SIGNATURE.fullmatch(line.removesuffix(" -> ()")) for line in (new, old))
    if not (new and old and new[1] == old[1]):
        return False
    (positional, named), (old_positional, old_named) = _parameters(new[2]), _parameters(old[2])
    added = positional[len(old_positional) :]
    kept = [each for each in named if any(_serves(each, before) for before in old_named)]
    return (
        len(positional) >= len(old_positional)
        and all(map(_serves, positional, old_positional))
        and len(kept) == len(old_named)
        and all("=" in each or each[0] == "*" for each in {*added, *named} - {*kept})
    )


def requires_less(new, old):
    """Whether `new` is the command of `old`, with some of its required flags made optional."""
    new, old = map(_REQUIREMENT.fullmatch, (new, old))
    return bool(new and old and new[1] == old[1] and {*new[2].split()} <= {*old[2].split()})
