"""SentencePiece ranks pieces, where `tokenizers` ranks the pairs that make them."""


def merges_of(ranked: list[str]) -> list[tuple[str, str]]:
    """Every way to write a piece as two others, the earliest to merge first."""
    known = set(ranked)
    return [
        (left, right)
        for piece in ranked
        for cut in range(1, len(piece))
        if (left := piece[:cut]) in known and (right := piece[cut:]) in known
    ]
