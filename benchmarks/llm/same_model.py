"""The check that a peer's engine, with the settings that are timed, runs our model."""

import numpy as np

from .models import Subject
from .peer import Engine, Peer

_TOKENS = list(range(1000, 1024))
# As a share of the spread of our bf16 logits. Unrelated logits are off by 1.4.
_MOST_DISAGREEMENT = {"bf16": 0.1, "int8": 0.2, "int4": 1.0}
# From our own logits for the same file.
_MOST_FOR_A_FILE = 0.3


def check(peer: Peer, engine: Engine, subject: Subject, weights: str) -> float:
    """Returns how far its logits are from ours, after a prompt and after a single token."""
    ours = subject.ours("bf16" if weights in _MOST_DISAGREEMENT else weights).logits(_TOKENS)[-2:]
    theirs = []
    for step in (_TOKENS[:-1], _TOKENS[-1:]):
        engine.seconds([step])
        theirs.append(engine.call("last_logits"))
    disagreement = float(np.std(np.array(theirs) - ours) / np.std(ours))
    most = _MOST_DISAGREEMENT.get(weights, _MOST_FOR_A_FILE)
    if not disagreement < (np.inf if subject.is_run_wrongly_by(peer) else most):
        raise RuntimeError(
            f"{peer.name}'s logits for {subject.name} in {weights} differ from ours by "
            f"{disagreement:.0%} of their spread; delete its files in {subject.cache} if stale"
        )
    return disagreement
