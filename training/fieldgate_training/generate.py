"""`fieldgate generate`: a built-in problem's data and problem file."""

from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from fieldgate.errors import InputError

PROBLEMS = ("darcy", "flow", "loop", "poisson-1d", "diffusion-reaction-2d", "tanks")


def generate(name: str, out: Path, count: int | None = None, seed: int = 0) -> Path:
    """Write `count` fields or readings (by default the problem's own number) and problem.toml."""
    if name not in PROBLEMS:
        raise InputError(f"{name!r} is not a built-in problem; there are {', '.join(PROBLEMS)}")
    problem = import_module(f"fieldgate_training.problems.{name.replace('-', '_')}")
    for file in ("problem.toml", problem.DATA_FILE):
        if (out / file).exists():
            raise InputError(f"{out / file} exists already; choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):  # each solve is too small to share out
        problem.write_data(out / problem.DATA_FILE, count or problem.COUNT, seed)
    (out / "problem.toml").write_text(problem.PROBLEM, encoding="utf-8")
    return out / "problem.toml"
