"""The compiled loop that builds the arrays of one batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...jit import compile_function

Array = NDArray[Any]

# Predicting a masked code costs a logit per target. For each this many targets, a visit skips one
# more epoch between two that mask it, which bounds the mean cost.
_MAX_MEAN_MASKING_LOGITS = 1024


@compile_function
def pack_batch(
    rows: Array,
    offsets: Array,
    ids: Array,
    is_patient_start: Array,
    group_offsets: Array,
    groups: Array,
    target_count: int,
    window: int,
    mask_rotation: int,
) -> tuple[Array, Array, Array, Array, Array]:
    """Return `codes`, `entries`, `sources`, `targets` and `masked` for `rows`, as in `Batches`.

    `mask_rotation` selects which code of a visit with no neighbor is masked; -1 masks none.
    """
    entry_count = 0
    for visit in rows:
        entry_count += offsets[visit + 1] - offsets[visit]
    codes = np.empty(entry_count, np.int32)
    entries = np.empty((entry_count, 2), np.int32)
    sources = np.empty((len(rows), 2), np.int32)
    masked = np.full(len(rows), -1, np.int32)
    targets = np.empty((4 * entry_count, 2), np.int32)
    batch_code_indices = np.full(len(group_offsets) - 1, -1, np.int32)
    last_pair_by_target = np.full(target_count, -1, np.int32)
    code_count = entry_count = source_count = target_row_count = pair_count = 0

    for row, visit in enumerate(rows):
        has_trained_code = False
        for entry in range(offsets[visit], offsets[visit + 1]):
            code = ids[entry]
            if batch_code_indices[code] < 0:
                batch_code_indices[code], codes[code_count] = code_count, code
                code_count += 1
            entries[entry_count, 0], entries[entry_count, 1] = row, batch_code_indices[code]
            entry_count += 1
            has_trained_code |= group_offsets[code + 1] > group_offsets[code]
        if not has_trained_code:
            continue
        first_pair = pair_count
        for direction in (-1, 1):
            neighbor, pair_limit = visit, pair_count + window
            while pair_count < pair_limit and not is_patient_start[neighbor + (direction > 0)]:
                neighbor += direction
                if target_row_count + target_count > len(targets):
                    targets = _extend_targets(targets, target_row_count + target_count)
                first_target_row = target_row_count
                for entry in range(offsets[neighbor], offsets[neighbor + 1]):
                    for member in range(group_offsets[ids[entry]], group_offsets[ids[entry] + 1]):
                        if last_pair_by_target[groups[member]] != pair_count:
                            last_pair_by_target[groups[member]] = pair_count
                            targets[target_row_count, 0] = source_count
                            targets[target_row_count, 1] = groups[member]
                            target_row_count += 1
                # An empty visit is not a neighbor.
                pair_count += target_row_count > first_target_row
        if pair_count == first_pair and mask_rotation >= 0:
            visit_ids = ids[offsets[visit] : offsets[visit + 1]]
            period = 1 + target_count // _MAX_MEAN_MASKING_LOGITS
            code = _select_masked_code(visit_ids, group_offsets, mask_rotation, period)
            if code:
                if target_row_count + target_count > len(targets):
                    targets = _extend_targets(targets, target_row_count + target_count)
                for group in groups[group_offsets[code] : group_offsets[code + 1]]:
                    targets[target_row_count, 0], targets[target_row_count, 1] = source_count, group
                    target_row_count += 1
                masked[source_count] = batch_code_indices[code]
                pair_count += 1
        if pair_count > first_pair:
            sources[source_count, 0], sources[source_count, 1] = row, pair_count - first_pair
            source_count += 1
    return (
        codes[:code_count],
        entries,
        sources[:source_count],
        targets[:target_row_count],
        masked[:source_count],
    )


@compile_function
def list_code_rows(ids: Array, row_indices: Array, code_count: int) -> Array:
    """Return the distinct values below `code_count` in `row_indices[ids]`, in ascending order."""
    is_used = np.zeros(code_count, np.bool_)
    for code in ids:
        for row in row_indices[code]:
            if row < code_count:
                is_used[row] = True
    return np.flatnonzero(is_used)


@compile_function
def _extend_targets(targets: Array, row_count: int) -> Array:
    return np.concatenate((targets, np.empty((row_count, 2), np.int32)))


@compile_function
def _select_masked_code(ids: Array, group_offsets: Array, rotation: int, period: int) -> int:
    """Return one of a visit's trained codes at every `period`-th rotation, if it has two; else 0.

    The choice depends only on the set of codes and on `rotation`, so not on batching or sharding.
    """
    count = total = 0
    for code in ids:
        if group_offsets[code + 1] > group_offsets[code]:
            count, total = count + 1, total + code
    if count < 2 or (total + rotation) % period:
        return 0
    # Trained codes have the lowest ids, so the result is the code of that rank.
    rank = (total + rotation) // period % count
    for code in ids:
        lower_count = 0
        for other in ids:
            lower_count += other < code
        if lower_count == rank:
            return int(code)
    return 0
