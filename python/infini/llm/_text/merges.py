"""SentencePiece ranks pieces, where `tokenizers` ranks the pairs that make them."""

import itertools

# SentencePiece's trainer makes none longer.
_LONGEST_PIECE = 512
# Gemma's vocabulary has at most a quarter of each.
_MOST_CHARACTERS = 1 << 23
_MOST_MERGES = 1 << 21


def merges_of(origin: str, ranked: list[str]) -> list[tuple[str, str]]:
    """Every way to write a piece as two others, the earliest to merge first."""

    def require(what: str, count: int, most: int) -> None:
        if count > most:
            raise ValueError(f"{origin} may have {most} {what}, but has more")

    require("characters in a piece", max(map(len, ranked), default=0), _LONGEST_PIECE)
    require("characters in all", sum(map(len, ranked)), _MOST_CHARACTERS)
    own = dict(zip(ranked, ranked, strict=True)).get  # Copies would take far more memory.
    every = (
        (left, right)
        for piece in ranked
        for cut in range(1, len(piece))
        if (left := own(piece[:cut])) and (right := own(piece[cut:]))
    )
    merges = list(itertools.islice(every, _MOST_MERGES + 1))
    require("ways to join two pieces", len(merges), _MOST_MERGES)
    return merges
