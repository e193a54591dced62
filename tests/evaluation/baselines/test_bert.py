import sys

import numpy as np
import pytest

from gensim_clinical import InputError
from gensim_clinical.evaluation.baselines.bert import Bert

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "old", "heart", "attack", "##s"]


def test_missing_extra_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install .*\[bert\]"):
        Bert()


@pytest.mark.keras  # the PyTorch environment is the one with the extra
def test_tokens_get_their_first_piece_across_windows(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs the extra bert")
    torch = pytest.importorskip("torch", reason="needs the extra bert")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 6}
    config = transformers.BertConfig(
        vocab_size=len(PIECES), num_hidden_layers=1, num_attention_heads=1, **sizes
    )
    network = transformers.BertModel(config).eval()
    network.save_pretrained(tmp_path)
    vocabulary = {piece: number for number, piece in enumerate(PIECES)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path)

    # Four pieces fit between [CLS] and [SEP], so the second window starts inside the third token.
    tokens = ["old", "old", "heart_attacks", "heart"]
    vectors, empty = Bert(str(tmp_path)).embed([tokens, []])
    with torch.no_grad():
        first, second = (
            network(torch.tensor([ids])).last_hidden_state[0].numpy()
            for ids in ([2, 5, 5, 6, 7, 3], [2, 8, 6, 3])
        )
    assert vectors == pytest.approx(np.array([*first[1:4], second[2]]), abs=1e-5)
    assert empty.shape == (0, 8)
