"""The caml evaluator, which classifies documents from frozen token vectors."""
