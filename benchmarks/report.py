"""Results as a Markdown table."""

from .case import Result


def header(*last_columns: str) -> str:
    columns = ["Work", "Time", "Speed against the best peer", "Share of the limit"]
    columns += last_columns
    return f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"


def duration(seconds: float) -> str:
    scale, unit = next(
        (scale, unit)
        for scale, unit in ((1, "s"), (1e3, "ms"), (1e6, "us"), (1e9, "ns"))
        if seconds * scale >= 1 or unit == "ns"
    )
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 0}f} {unit}"


def row(result: Result) -> str:
    against = f"{result.speedup:.2f} x {result.peer}" if result.peer else ""
    share = ""
    if limit := result.limit:
        share = (
            f"{result.rate / result.limit_rate:.0%} of {limit.name} "
            f"({result.rate / 1e9:.1f} of {result.limit_rate / 1e9:.1f} {limit.unit})"
        )
    cells = [result.title, duration(result.seconds), against, share]
    if result.alternated_speedup is not None:
        cells.append(f"{result.alternated_speedup:.2f} x")
    return f"| {' | '.join(cells)} |"
