"""The caml evaluator: multi-label classification of notes from frozen token vectors."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import InputError, check_minimum
from ..result import Result
from ..statistics import check_bootstrap, compute_cluster_intervals
from .embedding import build_embedder
from .metrics import MultiLabelScorer, divide_or_zero


def evaluate_caml(
    model: Any,
    *,
    notes: Any,
    labels: Any = None,
    column: str = "text",
    label: str = "labels",
    key: str | None = None,
    patient: str | None = None,
    split: str | None = None,
    category: Sequence[str] | None = None,
    train_size: int | None = None,
    min_label_count: int = 10,
    k: int = 8,
    rate: float = 1e-4,
    epochs: int = 200,
    patience: int = 10,
    max_tokens: int = 2500,
    tokenizer: Callable[[str], Sequence[str]] | None = None,
    glossary: Any = None,
    resamples: int = 200,
    seed: int = 0,
) -> Result:
    """AUC and F1 of the CAML classifier, trained to label notes from the model's frozen vectors.

    A model given by name (skip-gram, fasttext, glove or definition2vec) is trained on the training
    documents. bert or bert:NAME gives contextual vectors, and needs the extra `bert`.

    Parameters
    ----------
    notes
        A table of notes.
    labels
        A second table that contains the labels.
    key
        The column that joins the two tables.
    column
        The text column.
    label
        The label column: one label per row, or several separated by ; or |.
    patient
        The patient column of either table, if it is not named like patient_id or MRN.
    split
        The column with the values train, validation or test, if not split; without one, validation
        and test get 10% of the patients each.
    category
        The note categories to include.
    train_size
        The number of training documents to sample.
    min_label_count
        The minimum number of training documents of a predicted label.
    k
        The cutoff of precision@k and recall@k.
    rate
        Adam's learning rate.
    epochs
        The maximum number of epochs.
    patience
        Stop after this many epochs without a higher validation recall@k.
    max_tokens
        Truncate each document to this many tokens.
    tokenizer
        Splits a note into tokens; by default, the model's tokenizer.
    glossary
        The terms to merge into single tokens, for a model without a tokenizer.
    resamples
        The number of bootstrap resamples of the test patients.
    seed
        The random seed of the split, the training and the bootstrap.
    """
    import pandas as pd
    from sklearn.preprocessing import MultiLabelBinarizer

    from .dataset import DocumentSplit, read_documents

    check_minimum(1, k=k, epochs=epochs, patience=patience, max_tokens=max_tokens)
    check_minimum(1, min_label_count=min_label_count)
    check_bootstrap(resamples, seed)
    if not 0 < rate < np.inf:
        raise InputError(f"rate must be greater than 0, got {rate}")
    if not isinstance(notes, DocumentSplit):
        columns: Any = {"column": column, "label": label, "key": key, "patient": patient}
        notes = read_documents(
            notes, labels=labels, split=split, category=category, seed=seed, **columns
        )
    if train_size is not None:
        check_minimum(1, train_size=train_size)
        if train_size > len(notes.train):
            raise InputError(f"train_size must be at most {len(notes.train):,}, got {train_size}")
    train = notes.train[:train_size]
    label_counts = Counter(name for document in train for name in document.labels)
    label_names = {name for name, count in label_counts.items() if count >= min_label_count}
    if len(label_names) <= k:
        raise InputError(
            f"{len(label_names):,} labels occur in min_label_count={min_label_count} training "
            f"documents, and recall@k needs more than k={k}: lower either"
        )
    documents = [*train, *notes.validation, *notes.test]
    training_texts = [document.text for document in train]
    tokenize, embed = build_embedder(model, training_texts, tokenizer, glossary, seed)
    token_lists = [tokenize(document.text) for document in documents]
    embedded = list(embed([tokens[:max_tokens] for tokens in token_lists]))
    binarizer = MultiLabelBinarizer(classes=sorted(label_names), sparse_output=True)
    indicators = binarizer.fit_transform(document.labels & label_names for document in documents)

    from .network import Examples, fit_network, predict_logits  # imports Keras

    offsets = 0, len(train), len(train) + len(notes.validation), len(documents)
    training, validation, test = (
        Examples(embedded[start:stop], indicators[start:stop].astype(bool).toarray())
        for start, stop in pairwise(offsets)
    )
    network, recalls = fit_network(
        training, validation, k=k, rate=rate, epochs=epochs, patience=patience, seed=seed
    )
    scorer = MultiLabelScorer(test.labels, predict_logits(network, test), k)
    weights = np.ones(len(notes.test))
    aucs, correct, predicted, actual = scorer.score_labels(weights)
    patients, _ = pd.factorize(pd.Series([document.patient for document in notes.test]))
    token_count = sum(document.token_count for document in test.documents)
    covered_count = sum(document.covered_count for document in test.documents)
    # The network has the weights of the last tied epoch, and stopping counts from the first.
    best_epoch = len(recalls) - int(np.argmax(recalls[::-1]))
    stopped_early = len(recalls) - 1 - np.argmax(recalls) >= patience
    return Result(
        scorer.compute_metrics(weights) | {"coverage": covered_count / max(token_count, 1)},
        intervals=compute_cluster_intervals(scorer.compute_metrics, patients, resamples, seed),
        details={
            "train_documents": len(train),
            "validation_documents": len(notes.validation),
            "test_documents": len(notes.test),
            "split_by": notes.split_by,
            **{f"left out: {reason}": count for reason, count in notes.excluded_counts.items()},
            "documents_cut_short": sum(len(tokens) > max_tokens for tokens in token_lists),
            "labels": len(label_names),
            "labels_too_rare": len(label_counts) - len(label_names),
            "labels_without_auc": int(np.isnan(aucs).sum()),
            "test_documents_without_labels": int((~test.labels.any(axis=1)).sum()),
            "epochs": len(recalls),
            "best_epoch": best_epoch,
            "stopped_by": "patience" if stopped_early else "the limit on epochs",
            f"validation_recall@{k}": round(max(recalls), 4),
        },
        items={
            "label": binarizer.classes,
            "train_documents": [label_counts[name] for name in binarizer.classes],
            "test_documents": actual.astype(int),
            "auc": aucs,
            "f1": divide_or_zero(2 * correct, predicted + actual),
        },
    )
