"""Contextual token vectors from BERT, a CAML baseline of the definition2vec paper."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError


class Bert:
    """A model from the Hugging Face hub or a directory. Inference runs locally."""

    def __init__(self, name: str = "google-bert/bert-base-uncased") -> None:
        self._tokenizer, self._network, self._max_length = load_transformer(name)
        self.vector_size: int = self._network.config.hidden_size

    def embed(self, documents: Iterable[Sequence[str]]) -> Iterator[NDArray[np.float32]]:
        """Yield, for each document, the last hidden state at each token's first word piece.

        A document that exceeds the model's maximum length is split into windows.
        """
        import torch

        for tokens in documents:
            vectors = np.zeros((len(tokens), self.vector_size), np.float32)
            if tokens:
                windows = self._tokenizer(
                    [token.replace("_", " ") for token in tokens],
                    is_split_into_words=True,
                    truncation=True,
                    max_length=self._max_length,
                    return_overflowing_tokens=True,
                )
                last_index = -1
                for window_index, piece_ids in enumerate(windows["input_ids"]):
                    with torch.inference_mode():
                        ids = torch.tensor([piece_ids], device=self._network.device)
                        states = self._network(ids).last_hidden_state[0].float().cpu().numpy()
                    for state, token_index in zip(
                        states, windows.word_ids(window_index), strict=True
                    ):
                        if token_index is not None and token_index > last_index:
                            vectors[token_index], last_index = state, token_index
            yield vectors


def load_transformer(name: str) -> tuple[Any, Any, int]:
    """Return a model's tokenizer, its network on the best device, and its maximum input length."""
    try:
        import torch
        from transformers import AutoModel, AutoTokenizer
    except ImportError:
        raise InputError(f"{name} requires torch and transformers: pip install '.[bert]'") from None
    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
        network = AutoModel.from_pretrained(name).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from None
    network.to(torch.accelerator.current_accelerator(check_available=True))
    max_length = min(tokenizer.model_max_length, network.config.max_position_embeddings)
    return tokenizer, network, max_length
