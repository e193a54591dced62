"""Med2Vec's code vectors on NHDS diagnoses: clusters against CCS, held-out loss and sparsity.

python benchmarks/med2vec_nhds.py [MODEL ...]

Codes are renamed at random first, so that training sees no spelling, hierarchy or group.
"""

import sys
import warnings

import med2vec_data
import numpy as np
from harness import format_lower_bound, format_upper_bound, print_table
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.utils.extmath import randomized_svd

from gensim_clinical import Med2Vec, evaluate, load_grouper
from gensim_clinical.ehr.codes.descriptions import build_composition, find_concepts
from gensim_clinical.evaluation.baselines.counting import build_code_vectors
from gensim_clinical.evaluation.baselines.visits import train_baseline

# Options, whether the model gets descriptions, and its target for AMI.
MODELS = {
    "default": ({}, False, 0.27),
    "described": ({}, True, 0.5),
    "exact": ({"exact": True}, False, None),
    "paper": ({"method": "paper"}, False, None),
}
BASELINES = ["svd", "glove", "descriptions"]


class NhdsExperiment:
    def __init__(self):
        visits = med2vec_data.load_nhds()
        concepts, ccs = find_concepts(visits.codes, "auto"), load_grouper("ccs")
        keys = np.random.default_rng(0).permutation(sorted({*concepts, *visits.codes}))
        names = {str(key): f"c{number}" for number, key in enumerate(keys)}
        self.groups = {names[key]: ccs(key) for key in visits.codes}
        self.texts = {
            names[key]: " ".join(matches[0].definitions)
            for key, matches in concepts.items()
            if matches[0].terms  # A category is described by its children, which is hierarchy.
        }
        self.train, self.test = visits.rename_codes(names).split(0.2, seed=0)
        # The defaults were chosen on nine tenths of the training part, by these codes' groups.
        candidate_codes = visits.split(0.2, seed=0)[0].split(0.1, seed=1)[0].codes
        selection_mask = np.random.default_rng(0).random(len(candidate_codes)) < 0.5
        self.tuning_codes = [names[key] for key in np.array(candidate_codes)[selection_mask]]

    def compute_ami(self, wv):
        """Return the AMI over all codes, and formatted for the tuning and remaining codes."""
        result = evaluate("clustering", wv, grouper=self.groups.get, k=283, restarts=3)
        keys, groups, clusters = (
            np.asarray(result.items[column]) for column in ("key", "group", "cluster")
        )
        tuning_mask = np.isin(keys, self.tuning_codes)
        halves = [
            adjusted_mutual_info_score(groups[mask], clusters[mask])
            for mask in (tuning_mask, ~tuning_mask)
        ]
        return result.metrics["ami"], "{:.3f}, {:.3f}".format(*halves)

    def compute_pair_loss(self, model):
        with warnings.catch_warnings(action="ignore"):  # unknown-code warnings
            losses = model.evaluate(self.test, batch_size=4000, verbose=0, return_dict=True)
        return losses["code_loss"]

    def build_model(self, options, use_descriptions):
        texts = self.texts if use_descriptions else None
        return Med2Vec.from_visits(self.train, grouper=None, definitions=texts, **options)

    def build_baseline(self, name):
        if name != "descriptions":
            return train_baseline(name, self.train)
        codes = self.train.codes
        concepts = find_concepts(codes, self.texts)
        composition = build_composition(codes, np.ones(len(codes)), concepts, beta=1)[0]
        left, values, _ = randomized_svd(composition.word_weights, 200, random_state=0)
        return build_code_vectors(self.train, left * values)


def generate_rows(experiment, names, losses):
    for name in names:
        if name in BASELINES:
            yield name, *experiment.compute_ami(experiment.build_baseline(name)), "", "", "", ""
            continue
        options, use_descriptions, target = MODELS[name]
        model = experiment.build_model(options, use_descriptions)
        model.fit(experiment.train, verbose=0)
        wv, losses[name] = model.wv, experiment.compute_pair_loss(model)
        (ami, halves), zeros = experiment.compute_ami(wv), wv.vectors == 0
        zero_vector_fraction, zero_entry_fraction = zeros.all(axis=1).mean(), zeros.mean()
        checks = target and [
            format_lower_bound(ami, target),
            format_upper_bound(losses[name], 6.1),
            format_upper_bound(zero_vector_fraction, 0.01),
            format_lower_bound(zero_entry_fraction, 0.5),
        ]
        cells = f"{losses[name]:.3f}", f"{zero_vector_fraction:.2%}", f"{zero_entry_fraction:.0%}"
        yield name, ami, halves, *cells, "; ".join(checks or [])


def main(names):
    experiment, losses = NhdsExperiment(), {}
    header = ["vectors", "AMI", "by half", "pair loss", "all-zero codes", "zero entries", "targets"]
    print_table(header, generate_rows(experiment, names, losses))
    if {"default", "exact"} <= set(losses):
        frequency_model = experiment.build_model({}, False)
        frequency_model.encoder.table.assign(
            np.zeros(frequency_model.encoder.table.shape, "float32")
        )
        frequency_loss = experiment.compute_pair_loss(frequency_model)
        retained_gain = (frequency_loss - losses["default"]) / (frequency_loss - losses["exact"])
        header = ["pair loss of frequencies alone", "fraction of the exact gain retained", "target"]
        row = (
            f"{frequency_loss:.3f}",
            f"{retained_gain:.1%}",
            format_lower_bound(retained_gain, 0.97),
        )
        print_table(header, [row])


if __name__ == "__main__":
    main(sys.argv[1:] or [*MODELS, *BASELINES])
