from statistics import mean

from gensim_clinical import load_glossary
from gensim_clinical.datasets import simulate_notes, simulate_visits
from gensim_clinical.datasets.conditions import CONDITIONS


def test_simulated_data_uses_real_terms_and_depends_only_on_the_seed():
    hpo = load_glossary("hpo")
    assert all(finding in hpo for condition in CONDITIONS for finding in condition.findings)
    notes = " ".join(simulate_notes()).lower()
    unseen_findings = [condition.unseen_finding for condition in CONDITIONS]
    assert all(finding in hpo and finding not in notes for finding in unseen_findings)
    assert simulate_notes(5) == simulate_notes(5) != simulate_notes(5, seed=1)
    assert simulate_visits(20).to_sequences() == simulate_visits(20).to_sequences()
    assert simulate_visits(20).to_sequences() != simulate_visits(20, seed=1).to_sequences()


def test_simulated_conditions_raise_the_risk_of_their_complications():
    visits = simulate_visits(1000)
    assert (visits.ids["time"] <= visits.ids["observation_end"]).all()
    assert visits.ids.groupby("patient", observed=True)["time"].is_monotonic_increasing.all()
    outcomes = {True: [], False: []}
    for first, *later in visits.to_sequences():
        if not any("/585" in code for code in first):
            has_diabetes = any("/250" in code for code in first)
            outcomes[has_diabetes].append(any("/585" in code for visit in later for code in visit))
    assert mean(outcomes[True]) > 2 * mean(outcomes[False])
