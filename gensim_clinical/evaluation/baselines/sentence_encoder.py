"""A pretrained sentence encoder, as a baseline of the term evaluators."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import KeyedVectors
from numpy.typing import NDArray

from ...errors import InputError
from .bert import load_transformer

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH_SIZE = 128


class SentenceVectors(KeyedVectors):
    """Vectors of any text from a Hugging Face model or a directory. Inference runs locally."""

    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        self._tokenizer, self._network, self._max_length = load_transformer(name)
        self._uses_first_token = _read_pooling_mode(name) == "cls"
        super().__init__(self._network.config.hidden_size)

    def get_vector(self, key: str, norm: bool = False) -> NDArray[np.float32]:
        """Return the unit vector of `key`, which need not be in the vocabulary."""
        return np.asarray(self.encode_texts([key])[0])

    def encode_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector per text, in which underscores are read as spaces."""
        import torch

        vectors = np.zeros((len(texts), self.vector_size), np.float32)
        order = np.argsort([len(text) for text in texts])  # minimizes padding
        for start in range(0, len(texts), _BATCH_SIZE):
            indices = order[start : start + _BATCH_SIZE]
            batch = self._tokenizer(
                [texts[index].replace("_", " ") for index in indices],
                padding=True,
                truncation=True,
                max_length=self._max_length,
                return_tensors="pt",
            ).to(self._network.device)
            with torch.inference_mode():
                states = self._network(**batch).last_hidden_state.float()
                states = states * batch["attention_mask"].unsqueeze(-1)
                pooled = states[:, 0] if self._uses_first_token else states.sum(dim=1)
                vectors[indices] = torch.nn.functional.normalize(pooled).cpu().numpy()
        return vectors


def _read_pooling_mode(name: str) -> str:
    """Return "cls" or "mean", as a Sentence Transformers model declares. The default is "mean"."""
    from transformers.utils import cached_file

    try:
        config: dict[str, Any] = json.loads(
            Path(cached_file(name, "1_Pooling/config.json")).read_bytes()
        )
    except OSError:
        return "mean"
    flags = (key.split("_")[2] for key in config if key.startswith("pooling_mode_") and config[key])
    mode = config.get("pooling_mode") or "+".join(flags)
    if mode not in ("cls", "mean"):
        raise InputError(f"{name} must use cls or mean pooling, but it uses {mode}")
    return str(mode)
