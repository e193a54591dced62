"""Generates notes and visits for patients who each have a few of `CONDITIONS`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

from ..errors import check_limit, check_minimum
from .conditions import COMPLICATIONS, CONDITIONS, Condition

if TYPE_CHECKING:
    from .. import Visits

MAX_SIMULATED_COUNT = 10_000_000
_SENTENCE_TEMPLATES = (
    "Presents with {} and {}.",
    "History of {}, now with {}.",
    "Reports {} as well as {}.",
    "Examination suggests {} with {}.",
    "Admitted last year for {} and {}.",
    "Impression: {}, {}.",
)
_REDRAW_PROBABILITY = 0.1
_MIN_VISIT_COUNT, _MAX_VISIT_COUNT = 2, 8
_LAST_DAY = "2014-12-31"
# Rates per year: of visits, of the onset of any unrelated condition, and of each complication.
_VISIT_RATE, _ONSET_RATE, _COMPLICATION_RATE = 2.0, 0.1, 0.25
_DAYS_PER_YEAR = 365.25
_CONDITIONS_BY_CODE = {condition.codes[0]: condition for condition in CONDITIONS}


def simulate_notes(count: int = 2000, *, seed: int = 0) -> list[str]:
    """Generate short synthetic notes whose findings are HPO terms.

    Parameters
    ----------
    count
        The number of notes.
    seed
        The random seed.

    Returns
    -------
    list of str
        `count` notes, each about one or two conditions.

    Raises
    ------
    InputError
        If `count` is negative or exceeds 10,000,000.

    Examples
    --------
    >>> len(simulate_notes(3))
    3
    """
    check_minimum(0, count=count)
    check_limit("count", count, MAX_SIMULATED_COUNT)
    rng = Random(seed)
    notes = []
    for _ in range(count):
        sentences = []
        for condition in rng.sample(CONDITIONS, rng.randint(1, 2)):
            for template in rng.sample(_SENTENCE_TEMPLATES, 3):
                sentences.append(template.format(*_sample_by_rank(rng, condition.findings, 2)))
            sentences.append("Plan: {} and {}.".format(*_sample_by_rank(rng, condition.plans, 2)))
        notes.append(" ".join(sentences))
    return notes


def simulate_visits(patients: int = 3000, *, seed: int = 0) -> "Visits":
    """Generate dated synthetic visits with ICD-9-CM codes, age, sex and an end of observation.

    A condition raises the hazard of its complications, as diabetes does for kidney disease.
    One code in ten is redrawn from its ICD category and CCS group, which produces rare codes.

    Parameters
    ----------
    patients
        The number of patients.
    seed
        The random seed.

    Returns
    -------
    Visits
        Two to eight visits per patient.

    Raises
    ------
    InputError
        If `patients` is negative or exceeds 10,000,000.

    Examples
    --------
    >>> simulate_visits(3).n_patients
    3
    """
    import numpy as np
    import pandas as pd

    from .. import Visits, code_key, load_glossary, load_grouper

    check_minimum(0, patients=patients)
    check_limit("patients", patients, MAX_SIMULATED_COUNT)
    get_groups, group_members = load_grouper("ccs"), defaultdict(list)
    for concept in load_glossary("icd", system="ICD9CM"):
        if concept.terms:  # categories have no terms
            group_members[get_groups(concept.id)].append(concept.id)
    rng = Random(seed)

    def perturb_code(code: str) -> str:
        key = code_key(code, "ICD9CM")
        if rng.random() >= _REDRAW_PROBABILITY:
            return key
        category = key[: len("ICD9CM/428")]
        members = group_members[get_groups(key)]
        return rng.choice([member for member in members if member.startswith(category)])

    histories, demographics, days = [], [], []
    for patient in range(patients):
        conditions = rng.sample(CONDITIONS, rng.randint(1, 2))
        age, sex = min(max(rng.gauss(conditions[0].mean_age, 10), 1), 90), rng.choice("FM")
        events, duration = _simulate_timeline(rng, conditions)
        first_day = -duration - rng.randrange(365)
        history = []
        for day, condition in events:
            codes = _sample_by_rank(rng, condition.codes, rng.randint(2, 4))
            history.append([perturb_code(code) for code in codes])
            demographics.append((round(age + day / _DAYS_PER_YEAR, 2), sex))
            days.append((patient + 1, first_day + day, first_day + duration))
        histories.append(history)
    visits = Visits.from_sequences(
        histories, demographics=pd.DataFrame(demographics, columns=["age", "sex"])
    )
    patient_ids, *offsets = np.array(days, np.int64).reshape(-1, 3).T
    times, ends = (np.datetime64(_LAST_DAY) + np.array(offsets)).astype("datetime64[us]")
    patient_ids = pd.Categorical(patient_ids.astype(str))
    visits.ids = pd.DataFrame({"patient": patient_ids, "time": times, "observation_end": ends})
    return visits


def _simulate_timeline(
    rng: Random, conditions: list[Condition]
) -> tuple[list[tuple[int, Condition]], int]:
    """Return the day and condition of each visit, and the last day of observation.

    Observation ends on a random day, or with the last allowed visit. Neither depends on later
    events, so censoring is not informative.
    """
    duration = round(rng.uniform(1.5, 4) * _DAYS_PER_YEAR)
    events: list[tuple[int, Condition]] = []
    for day, condition in _generate_events(rng, conditions):
        if day > duration and len(events) >= _MIN_VISIT_COUNT:
            break
        events.append((day, condition))
        duration = max(duration, day)
        if len(events) == _MAX_VISIT_COUNT:
            return events, day
    return events, duration


def _generate_events(rng: Random, initial: list[Condition]) -> Iterator[tuple[int, Condition]]:
    """Yield visits without end: each is for a known condition, or for the onset of a new one."""
    day, conditions = 0, list(initial)
    yield day, conditions[0]
    while True:
        rates = [(known, _VISIT_RATE / len(conditions)) for known in conditions]
        rates.append((rng.choice(CONDITIONS), _ONSET_RATE))
        rates += [
            (_CONDITIONS_BY_CODE[code], _COMPLICATION_RATE)
            for known in conditions
            for code in COMPLICATIONS.get(known.codes[0], ())
        ]
        candidates, weights = zip(*rates, strict=True)
        day += 1 + int(rng.expovariate(sum(weights)) * _DAYS_PER_YEAR)
        (condition,) = rng.choices(candidates, weights)
        if condition not in conditions:
            conditions.append(condition)
        yield day, condition


def _sample_by_rank(rng: Random, items: Sequence[str], count: int) -> list[str]:
    """Sample without replacement, with weights that decrease with the index."""
    return sorted(items, key=lambda item: rng.expovariate(1 / (items.index(item) + 2)))[:count]
