"""Med2Vec's loss on a batch: a term for the codes within a visit, and one for adjacent visits."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from ..data.vocabulary import Vocabulary
from . import losses
from .losses import Tensor
from .normalizers import (
    MASKED_LOGIT,
    compute_log_normalizers,
    estimate_log_normalizers,
    sum_log_normalizers,
)
from .settings import Settings
from .visit_encoder import VisitEncoder
from .visit_loss import compute_visit_term, sum_code_vectors

#: The size limits of the sampled softmax. Over replicas, only sampled codes get a gradient as
#: candidates, so more are needed.
_SAMPLE_SIZE, _MAX_CANDIDATES = 512, 1536


class Med2VecLoss:
    """Computes the loss terms of the elements of `Batches`. It owns no variables."""

    def __init__(
        self,
        settings: Settings,
        vocabulary: Vocabulary,
        encoder: VisitEncoder,
        head: keras.layers.Layer,
    ) -> None:
        self._settings, self._encoder, self._head = settings, encoder, head
        self._code_count = len(vocabulary.codes)
        self._code_rates = np.array(vocabulary.counts) / vocabulary.n_visits
        # Unweighted, the frequent codes that accompany everything dominate all other vectors.
        # The smallest weight is 1, so that a batch with any pair has a count of at least 1.
        rates = np.maximum(self._code_rates, settings.subsampling or 1)
        self._code_weights = np.sqrt(rates.max() / rates)

    def compute_terms(
        self, batch: Any, training: bool, totals: Any
    ) -> dict[str, tuple[Tensor, Tensor]]:
        """Return each term's sum and count. `totals` sums `compute_totals` over all replicas."""
        is_exact = self._settings.exact or not training
        table_rows = None if is_exact else batch.get("table_rows")
        code_vectors = self._encoder.code_table.compose_vectors(batch["codes"], table_rows)
        return {
            "code_loss": self._compute_code_term(
                batch, self._rectify_vectors(code_vectors), training, is_exact, totals
            ),
            "visit_loss": compute_visit_term(
                self._settings, self._encoder, self._head, batch, code_vectors, training
            ),
        }

    def compute_totals(self, batch: Any, training: bool) -> dict[str, Tensor]:
        """Return the tensors whose sums over replicas describe the global batch.

        `counts` has the count of each term. `sampled` is positive for the candidates of the
        sampled softmax, which are the codes of the first `rows` visits.
        """
        is_trained, code_indices, entry_rows = self._find_trained_codes(batch)
        row_count = ops.shape(batch["positions"])[0]
        entry_codes = ops.take(code_indices, ops.maximum(batch["entries"][:, 1], 0))
        entry_weights = ops.take(self._get_weights(training), entry_codes)
        visit_count = ops.sum(ops.cast(batch["positions"] >= 0, "int32"))
        pair_count = ops.sum(losses.compute_pair_weights(entry_weights, entry_rows, row_count))
        totals = {"counts": ops.stack([pair_count, self._to_float(visit_count)])}
        if training and not self._settings.exact:
            fraction = batch["example_fraction"][0] if self._code_count > _MAX_CANDIDATES else 1
            limit = ops.cast(_MAX_CANDIDATES * fraction, "int32")
            totals["sampled"] = losses.sum_segments(
                self._to_float(is_trained)[:limit], code_indices[:limit], self._code_count
            )
            totals["rows"] = self._to_float(_count_sampled_rows(batch, limit, visit_count))
        return totals

    def compute_log_normalizers(self, code_indices: NDArray[np.int32]) -> NDArray[Any]:
        """Return the exact normalizer of each code in `code_indices`, and 0 for the other codes.

        It does not depend on the batch, so `evaluate` passes it to all as `log_normalizers`.
        """
        vectors, offsets, _ = self._select_candidates(training=False, is_exact=True, totals=None)
        excludes_self, dtype = self._settings.frequency_offsets, self._encoder.compute_dtype
        centers = ops.convert_to_tensor(code_indices)
        values = compute_log_normalizers(vectors, centers, offsets, excludes_self, dtype)
        result = np.zeros(self._code_count, self._encoder.variable_dtype)
        result[code_indices] = ops.convert_to_numpy(values)
        return result

    def _to_float(self, tensor: Tensor) -> Tensor:
        return ops.cast(tensor, self._encoder.variable_dtype)

    def _rectify_vectors(self, code_vectors: Tensor) -> Tensor:
        return code_vectors if self._settings.sparse else ops.relu(code_vectors)

    def _find_trained_codes(self, batch: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Return a mask of the batch's trained codes, their indices, and each entry's row.

        The row is -1 for an entry whose code is not trained.
        """
        ids, entries = batch["codes"], batch["entries"]
        is_trained = ops.logical_and(ids > 0, ids <= self._code_count)
        is_entry_trained = ops.take(is_trained, ops.maximum(entries[:, 1], 0))
        entry_rows = ops.where(is_entry_trained, entries[:, 0], -1)
        return is_trained, ops.where(is_trained, ids - 1, 0), entry_rows

    def _compute_code_term(
        self, batch: Any, vectors: Tensor, training: bool, is_exact: bool, totals: Any
    ) -> tuple[Tensor, Tensor]:
        row_count = ops.shape(batch["positions"])[0]
        is_trained, code_indices, entry_rows = self._find_trained_codes(batch)
        entry_codes = ops.maximum(batch["entries"][:, 1], 0)
        weights = ops.take(self._get_weights(training), code_indices)
        scores, pair_counts = losses.sum_pair_scores(
            vectors, weights, entry_rows, entry_codes, row_count
        )
        excludes_self, dtype = self._settings.frequency_offsets, self._encoder.compute_dtype
        if "log_normalizers" in batch:
            total = ops.sum(pair_counts * ops.take(batch["log_normalizers"], code_indices))
        elif is_exact or totals is not None:
            candidates, offsets, list_indices = self._select_candidates(training, is_exact, totals)
            excluded = ops.take(list_indices, code_indices) if excludes_self else None
            total = sum_log_normalizers(
                vectors, pair_counts, excluded, candidates, offsets, dtype, training
            )
        else:
            offsets = self._compute_sampled_offsets(code_indices, is_trained, row_count)
            inclusion = self._compute_sample_inclusion(batch)
            total = estimate_log_normalizers(
                vectors, pair_counts, offsets, inclusion, excludes_self, dtype
            )
        # A code is the target of as many pairs as it is the center of, so one count serves both.
        offset_total = ops.sum(pair_counts * ops.take(self._get_offsets(training), code_indices))
        return total - scores - offset_total, ops.sum(pair_counts)

    def _select_candidates(
        self, training: bool, is_exact: bool, totals: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the vectors and offsets of candidates, and each code's index among them.

        They are all codes, or a sample from all replicas, so that shards are contrasted.
        """
        if is_exact:
            codes = list_indices = ops.arange(self._code_count, dtype="int32")
            offsets = self._get_offsets(training) if self._settings.frequency_offsets else None
        else:
            codes, is_valid, list_indices = _list_candidates(totals["sampled"] > 0)
            offsets = self._compute_sampled_offsets(codes, is_valid, totals["rows"])
        return self._rectify_vectors(self._encoder.code_rows(codes + 1)), offsets, list_indices

    def _compute_sample_inclusion(self, batch: Any) -> Tensor:
        """Return, for the batch's first codes, the probability that shuffling makes them first."""
        entry_codes, row_count = batch["entries"][:, 1], ops.shape(batch["positions"])[0]
        visit_counts = losses.sum_segments(
            self._to_float(entry_codes >= 0), entry_codes, ops.shape(batch["codes"])[0]
        )
        sampled_rows = self._to_float(_count_sampled_rows(batch, _SAMPLE_SIZE, row_count))
        unsampled_fraction = 1 - sampled_rows / self._to_float(row_count)
        return 1 - ops.power(unsampled_fraction, ops.maximum(visit_counts[:_SAMPLE_SIZE], 1))

    def _get_weights(self, training: bool) -> Tensor:
        """Return each code's factor in the weight of a pair. Evaluation counts every pair as 1."""
        weights = self._code_weights**training
        return ops.convert_to_tensor(weights.astype(self._encoder.variable_dtype))

    def _get_offsets(self, training: bool) -> Tensor:
        """Return the term that each code adds to its logits."""
        offsets = np.log(self._code_rates * self._code_weights**training)
        offsets *= self._settings.frequency_offsets
        return ops.convert_to_tensor(offsets.astype(self._encoder.variable_dtype))

    def _compute_sampled_offsets(
        self, codes: Tensor, is_valid: Tensor, row_count: Tensor
    ) -> Tensor:
        """Return the offsets of `codes`, less their log-probability to be in `row_count` visits."""
        log_absence = np.log1p(-np.minimum(self._code_rates, 0.999))
        log_absence = ops.take(log_absence.astype(self._encoder.variable_dtype), codes)
        inclusion = -ops.expm1(log_absence * self._to_float(row_count))
        offsets = ops.take(self._get_offsets(training=True), codes) - ops.log(inclusion)
        return ops.where(is_valid, offsets, MASKED_LOGIT)


def encode_batch(encoder: VisitEncoder, batch: Any, code_vectors: Tensor) -> Tensor:
    """Return the vector of each row of `batch`, given the vectors of `batch["codes"]`."""
    return encoder.from_sums(sum_code_vectors(batch, code_vectors), batch.get("demographics"))


def _count_sampled_rows(batch: Any, code_count: Tensor, row_count: Tensor) -> Tensor:
    """Return how many rows supply the first `code_count` codes, listed by first occurrence."""
    entries = batch["entries"]
    return ops.min(ops.where(entries[:, 1] >= code_count, entries[:, 0] + 1, row_count))


def _list_candidates(mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the padded list of codes in `mask`, its validity mask, and each code's list index."""
    code_count, indicators = mask.shape[0], ops.cast(mask, "int32")
    length = min(code_count, _MAX_CANDIDATES)
    list_indices = ops.where(mask, ops.cumsum(indicators) - 1, -1)
    codes = losses.sum_segments(ops.arange(code_count, dtype="int32"), list_indices, length)
    return codes, ops.arange(length, dtype="int32") < ops.sum(indicators), list_indices
