"""The compiled loops that turn dated visits into sparse features and labels.

In each, row `r` is the visits from `starts[r]` up to `stops[r]`, seen on day `row_days[r]`. They
avoid NumPy's reductions and slice assignment, each of which takes Numba seconds to compile.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...jit import compile_function

Array = NDArray[Any]

#: An item's visit counts: decayed at two half-lives in days, undecayed, decayed per later visit;
#: then whether the last visit has the item, and whether any visit does.
CHANNEL_COUNT = 6
UNDECAYED_CHANNEL, PRESENCE_CHANNEL = 2, 5
#: The channels of the visits themselves, then the days since the first and the last visit.
TIMING_SIZE = CHANNEL_COUNT + 2

_SHORT_HALF_LIFE, _LONG_HALF_LIFE, _DECAY_PER_VISIT = 30.0, 180.0, 0.8


@compile_function
def count_items(
    starts: Array,
    stops: Array,
    row_days: Array,
    limits: Array,
    days: Array,
    visit_offsets: Array,
    ids: Array,
    ranks: Array,
    item_offsets: Array,
    items: Array,
    item_count: int,
) -> tuple[Array, Array, Array]:
    """Return the (row, item) pairs of the histories, their channels, and each row's timing.

    The items of an id are `items[item_offsets[id]:item_offsets[id + 1]]`. Row `r` omits the ids
    with `ranks[id] >= limits[r]`, and the visits that this leaves empty.
    """
    capacity = _compute_capacity(starts, stops, visit_offsets, item_offsets, item_count)
    pairs = np.empty((capacity, 2), np.int32)
    channels = np.empty((capacity, CHANNEL_COUNT), np.float32)
    timing = np.zeros((len(starts), TIMING_SIZE), np.float32)
    pair_by_item, last_visit_by_item = np.full(item_count, -1), np.full(item_count, -1)
    weights, pair_count = np.zeros(PRESENCE_CHANNEL, np.float32), 0

    for row in range(len(starts)):
        first_pair, lag_weight = pair_count, 1.0
        for visit in range(stops[row] - 1, starts[row] - 1, -1):
            age, is_empty = row_days[row] - days[visit], True
            weights[0] = np.exp2(-age / _SHORT_HALF_LIFE)
            weights[1] = np.exp2(-age / _LONG_HALF_LIFE)
            weights[2], weights[3], weights[4] = 1, lag_weight, lag_weight == 1
            for code in ids[visit_offsets[visit] : visit_offsets[visit + 1]]:
                if ranks[code] >= limits[row]:
                    continue
                is_empty = False
                for member in range(item_offsets[code], item_offsets[code + 1]):
                    item = items[member]
                    pair = pair_by_item[item]
                    if pair < first_pair:
                        pair = pair_by_item[item] = pair_count
                        pairs[pair, 0], pairs[pair, 1] = row, item
                        for channel in range(CHANNEL_COUNT):
                            channels[pair, channel] = channel == PRESENCE_CHANNEL
                        pair_count += 1
                    elif last_visit_by_item[item] == visit:
                        continue
                    last_visit_by_item[item] = visit
                    for channel in range(PRESENCE_CHANNEL):
                        channels[pair, channel] += weights[channel]
            if not is_empty:
                for channel in range(PRESENCE_CHANNEL):
                    timing[row, channel] += weights[channel]
                timing[row, PRESENCE_CHANNEL], timing[row, -2] = 1, age
                if lag_weight == 1:
                    timing[row, -1] = age
                lag_weight *= _DECAY_PER_VISIT
    return pairs[:pair_count], channels[:pair_count], timing


@compile_function
def find_next_records(
    stops: Array,
    patient_stops: Array,
    row_days: Array,
    follow_up_days: Array,
    days: Array,
    visit_offsets: Array,
    ids: Array,
    item_offsets: Array,
    items: Array,
    item_count: int,
    pairs: Array,
) -> tuple[Array, Array, Array]:
    """Extend `pairs`, a result of `count_items`, with the items that are recorded later.

    Return the pairs, the days until each one's next record (infinite beyond `follow_up_days`), and
    whether that record is in the row's next visit.
    """
    capacity = _compute_capacity(stops, patient_stops, visit_offsets, item_offsets, item_count)
    capacity += len(pairs)
    all_pairs = np.empty((capacity, 2), np.int32)
    delays, is_next = np.full(capacity, np.inf, np.float32), np.zeros(capacity, np.float32)
    pair_by_item, row_by_item = np.full(item_count, -1), np.full(item_count, -1)
    history_pair, pair_count = 0, len(pairs)

    for row in range(len(stops)):
        while history_pair < len(pairs) and pairs[history_pair, 0] == row:
            item = pairs[history_pair, 1]
            all_pairs[history_pair, 0], all_pairs[history_pair, 1] = row, item
            pair_by_item[item], row_by_item[item] = history_pair, row
            history_pair += 1
        for visit in range(stops[row], patient_stops[row]):
            delay = days[visit] - row_days[row]
            if visit > stops[row] and delay > follow_up_days[row]:
                break
            for code in ids[visit_offsets[visit] : visit_offsets[visit + 1]]:
                for member in range(item_offsets[code], item_offsets[code + 1]):
                    item = items[member]
                    if row_by_item[item] != row:
                        pair_by_item[item], row_by_item[item] = pair_count, row
                        all_pairs[pair_count, 0], all_pairs[pair_count, 1] = row, item
                        pair_count += 1
                    pair = pair_by_item[item]
                    if visit == stops[row]:
                        is_next[pair] = 1
                    if delay <= follow_up_days[row] and delay < delays[pair]:
                        delays[pair] = delay
    return all_pairs[:pair_count], delays[:pair_count], is_next[:pair_count]


@compile_function
def _compute_capacity(
    starts: Array, stops: Array, visit_offsets: Array, item_offsets: Array, item_count: int
) -> int:
    """Return an upper bound on the number of (row, item) pairs."""
    capacity, max_items = 0, 0
    for code in range(len(item_offsets) - 1):
        max_items = max(max_items, item_offsets[code + 1] - item_offsets[code])
    for row in range(len(starts)):
        entry_count = visit_offsets[stops[row]] - visit_offsets[starts[row]]
        capacity += min(entry_count * max_items, item_count)
    return capacity
