"""Markdown tables, a row at a time. A float is printed as a percentage."""


def table(*header: str) -> None:
    print()
    row(*header)
    print("|---" * len(header) + "|")


def row(*cells: object) -> None:
    texts = (f"{cell:.2%}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
