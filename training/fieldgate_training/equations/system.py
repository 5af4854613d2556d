"""The equations and conditions of one problem file, parsed, for either kind of model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fieldgate_training.equations.language import Expr, Language
from fieldgate_training.problem import Condition


@dataclass(frozen=True)
class Equation:
    key: str  # where the problem file has it, for messages
    text: str
    residual: Expr  # the left side minus the right, with derivatives unevaluated
    at: Literal["boundary"] | Mapping[str, float] | None = None  # None: it holds everywhere


@dataclass(frozen=True)
class System:
    language: Language
    solutions: tuple[str, ...]
    equations: tuple[Equation, ...]
    conditions: tuple[Equation, ...] = ()

    @classmethod
    def parse(
        cls,
        language: Language,
        solutions: Iterable[str],
        equations: str | Sequence[str],
        conditions: Sequence[object] = (),
    ) -> "System":
        """Parse `physics.equation`, which is one text or a list, and `physics.conditions`.

        Conditions that hold no equation, such as periodic ones, are left to the caller.
        """

        def parsed(key: str, text: str, condition: Condition | None = None) -> Equation:
            at = condition.at if condition else None
            return Equation(key, " ".join(text.split()), language.parse(text, key), at)

        if isinstance(equations, str):
            texts = {"physics.equation": equations}
        else:
            texts = {f"physics.equation.{number}": text for number, text in enumerate(equations)}
        return cls(
            language,
            tuple(solutions),
            tuple(parsed(key, text) for key, text in texts.items()),
            tuple(
                parsed(f"physics.conditions.{number}.equation", each.equation, each)
                for number, each in enumerate(conditions)
                if isinstance(each, Condition)
            ),
        )

    def uses(self, name: str) -> bool:
        """Whether a symbol is in any equation or condition."""
        symbol = self.language.symbols[name]
        return any(each.residual.has(symbol) for each in (*self.equations, *self.conditions))

    def solutions_in(self, equation: Equation) -> list[str]:
        symbols = self.language.symbols
        return [name for name in self.solutions if equation.residual.has(symbols[name])]
