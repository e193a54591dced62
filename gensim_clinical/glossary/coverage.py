"""The result of `Glossary.coverage`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Coverage:
    """Counts of the tokens of a corpus that a glossary defines. It contains no corpus text."""

    notes: int
    tokens: int
    defined_tokens: int
    distinct_tokens: int
    distinct_defined_tokens: int
    concepts: int

    @property
    def share(self) -> float:
        """The fraction of tokens that have a definition."""
        return self.defined_tokens / max(self.tokens, 1)

    def __str__(self) -> str:
        return (
            f"{self.concepts:,} concepts define {self.share:.1%} of the {self.tokens:,} tokens in "
            f"{self.notes:,} notes ({self.distinct_defined_tokens:,} of "
            f"{self.distinct_tokens:,} distinct tokens)"
        )
