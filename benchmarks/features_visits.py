"""The areas of features.py for visits and plugins. Each runs among its input files."""

import numpy as np
import pandas as pd
from features_data import HORIZON_DAYS, OBSERVATION_END, RISK_CODE
from features_timer import format_flags
from sklearn.linear_model import LogisticRegression

import gensim_clinical as gc

CLAIM_COLUMNS = {"patient": "person", "time": "date", "codes": "dx", "system": "ICD10CM"}
HISTORY_COLUMNS = CLAIM_COLUMNS | {"observation_end": OBSERVATION_END}
STAY_COLUMNS = {"patient": "patient_nbr", "visit": "encounter_id", "codes": "diag_*"}
STAY_COLUMNS |= {"system": "ICD9CM"}


class InitialGrouperPlugin:
    @gc.hookimpl
    def clinical_groupers(self):
        return {"initial": lambda location=None: lambda code: [code[0]]}


def split_visits(visits):
    parts = visits.split(0.2, seed=0)
    return parts[0], parts[1]  # the mock of a dry run cannot be unpacked


def time_resources(timer):
    """The calls that read no input, or only the resources of installed packages."""
    time_call = timer.time_call
    for name in "hpo", "icd", "open":
        time_call("load_glossary", name)
    for name in "simulate_notes", "simulate_visits", "get_cache_directory", "InputError":
        time_call(name)
    time_call("hookimpl", lambda: {})
    time_call("check_plugin", InitialGrouperPlugin)
    time_call("unregister_plugin", time_call("register_plugin", InitialGrouperPlugin))


def time_readers(timer):
    time_call = timer.time_call
    for name in "mimic", "omop", "meds", "synpuf", "fhir":
        time_call("read_visits", name, format=name)
    time_call("read_visits", "visits.seqs", format="med2vec")
    visits = time_call("read_visits", "claims.csv", format="table", **CLAIM_COLUMNS)
    time_call("check_reader", "table", "claims.csv", **CLAIM_COLUMNS)
    time_call("assemble_visits", time_call("Records", "claims.csv", **CLAIM_COLUMNS))
    time_call("record_input_files", visits, "claims.csv")
    time_call("Visits.from_sequences", time_call("Visits.to_sequences", visits))
    for name in "split", "summary", "code_counts", "fingerprint", "get_code_times", "parts":
        time_call(f"Visits.{name}", visits)
    time_call("Visits.shard", visits, 0, 2)
    time_call("Visits.select", visits, range(0, visits.n_patients, 2))
    time_call("Visits.rename_codes", visits, {code: code[:11] for code in visits.codes})

    time_call("Table.files", ".", "claims")
    table = time_call("Table", "claims.csv")
    time_call("Table.rows", table, "person", "dx")
    time_call("Table.describe_columns", table)
    for name in "column", "stored_as", "numbers":
        time_call(f"Table.{name}", table, "person")
    time_call("Table.locate", table, "dx", "absent")
    codes = [code.partition("/")[2] for code in visits.codes]
    time_call("restore_zeros", table, ["dx"], codes, "ICD10CM")
    for context in time_call("open_file", "claims.csv"), time_call("open_private_database"):
        with context:
            pass

    for name in "code_key", "split_key":
        time_call(name, each=visits.codes)
    groups = time_call("CodeGroups", [(code, code[:3]) for code in codes], system="ICD10CM")
    time_call("CodeGroups.__call__", groups, each=visits.codes)
    files = {"ccs": "ccs.csv.gz", "table": "groups.csv"}
    for name in "ccs", "icd-chapter", "icd-category", "atc", "table", "ccsr":
        grouper = time_call("load_grouper", name, files.get(name))
        time_call("Grouper.coverage", grouper, visits, note=name)
    time_call("Grouper.__call__", grouper, each=visits.codes)
    time_call("check_grouper", "icd-category", codes=visits.codes)


def time_keras_methods(timer, class_name, visits):
    """Train a model and time its Keras methods. Return it, and the inputs of its encoder."""
    model = timer.time_call(f"{class_name}.from_visits", visits)

    def time_method(name, *arguments, **options):
        return timer.time_call(f"{class_name}.{name}", model, *arguments, **options)

    time_method("compile")
    time_method("fit", visits, epochs=1, verbose=0)
    time_method("evaluate", visits, verbose=0)
    time_method("predict", visits, verbose=0)
    time_method("compute_loss", time_method("batches", visits)[0])
    time_method("make_train_function")
    time_method("make_test_function")
    time_method("save", f"{class_name}.keras")
    time_method("save_assets", ".")
    time_method("save_weights", "model.weights.h5")
    time_method("load_weights", "model.weights.h5")
    timer.time_call(f"{class_name}.load", f"{class_name}.keras")
    copy = timer.time_call(f"{class_name}.from_config", time_method("get_config"))
    timer.time_call(f"{class_name}.compile_from_config", copy, time_method("get_compile_config"))
    time_method("frozen")
    time_method("wv")
    arrays = time_method("vectorize", visits)
    inputs = timer.run_untimed(lambda: {name: array[:1000] for name, array in arrays.items()})
    time_method("call", inputs)
    return model, inputs


def time_codes(timer):
    time_call = timer.time_call
    visits = timer.run_untimed(lambda: gc.read_visits("claims.csv", **CLAIM_COLUMNS))
    model, inputs = time_keras_methods(timer, "Med2Vec", visits)
    for name in "call", "compute_mask", "compute_output_spec":
        time_call(f"VisitEncoder.{name}", model.encoder, inputs)
    for name in "get_config", "all_rows":
        time_call(f"VisitEncoder.{name}", model.encoder)
    store = {}
    timer.run_untimed(lambda: model.encoder.save_own_variables(store))
    time_call("VisitEncoder.load_own_variables", model.encoder, store)
    rows = time_call("VisitEncoder.code_rows", model.encoder, inputs["codes"][:, 0])
    time_call("VisitEncoder.from_sums", model.encoder, rows, None)
    time_call("VisitEncoder.export", model.encoder, "exported", verbose=False)
    time_call("Med2Vec.from_original", "original.npz")

    frozen = time_call("FrozenMed2Vec.load", "Med2Vec.keras")
    time_call("FrozenMed2Vec.encode", frozen, visits.select([0]), note="one patient")
    for name in "encode", "encode_patients", "predict_next", "coverage":
        time_call(f"Med2Vec.{name}", model, visits)
    time_call("Med2Vec.encode_patients", model, visits, each_visit=True, note="each visit")
    time_call("Med2Vec.encode_patients", model, visits, at="labels.csv", note="with `at`")
    time_call("Med2Vec.write_vectors", model, visits, "visits.parquet")
    timer.time_command(
        f"encode Med2Vec.keras claims.csv {format_flags(CLAIM_COLUMNS)} --out visits.parquet",
        note="Med2Vec",
    )
    for name in "top_codes", "top_coordinates":
        time_call(f"Med2Vec.{name}", model)
    time_call("Med2Vec.influence", model, np.ones(model.settings.visit_size))
    time_call("Med2Vec.contributions", model, visits, 0)

    time_call("CodeVectors.compose", model.vocabulary, **dict(model.code_table.to_arrays()))
    wv = time_call("CodeVectors.load", "Med2Vec.keras")
    keys = wv.index_to_key[:1000]
    for note, query in {"a trained code": keys[0], "an unseen code": wv.unseen[0]}.items():
        time_call("CodeVectors.most_similar", wv, query, note=note)
    timer.time_command(f"similar Med2Vec.keras {RISK_CODE}", note="a code")
    time_call("CodeVectors.most_similar", wv, keys[0], system="ICD10CM", note="with `system`")
    for name in "get_index", "get_vector", "describe":
        time_call(f"CodeVectors.{name}", wv, each=keys)
    time_call("CodeVectors.get_mean_vector", wv, keys)
    time_call("CodeVectors.add_vectors", wv, keys, wv[keys], replace=True)
    time_call("evaluate", "relatedness", model)
    time_call("evaluate", "clustering", model, grouper="icd-chapter", note="codes")
    time_call("Report", model, note="codes")


def time_histories(timer):
    time_call, flags = timer.time_call, format_flags(HISTORY_COLUMNS)
    visits = timer.run_untimed(lambda: gc.read_visits("claims.csv", **HISTORY_COLUMNS))
    training, held_out = split_visits(visits)
    model, inputs = time_keras_methods(timer, "History2Vec", training)
    timer.time_command(f"train-history claims.csv {flags} --epochs 1 --out history.keras")
    for name in "call", "compute_output_spec":
        time_call(f"HistoryEncoder.{name}", model.encoder, inputs)
    for name in "get_config", "create_inputs":
        time_call(f"HistoryEncoder.{name}", model.encoder)

    labels = timer.run_untimed(lambda: pd.read_csv("labels.csv"))
    risk = {"codes": [RISK_CODE], "days": HORIZON_DAYS}
    time_call("History2Vec.encode_patients", model, visits)
    time_call("History2Vec.encode_patients", model, visits, each_visit=True, note="each visit")
    vectors = time_call("History2Vec.encode_patients", model, visits, at=labels, note="with `at`")
    time_call("History2Vec.predict_next", model, visits)
    time_call("History2Vec.predict_risk", model, visits, **risk, at=labels)
    time_call("History2Vec.explain_risk", model, visits, **risk, at=labels[:1])
    classifier = timer.run_untimed(
        lambda: LogisticRegression().fit(vectors, labels["boolean_value"])
    )
    time_call("History2Vec.explain_score", model, visits, classifier, at=labels[:1])
    time_call("History2Vec.write_vectors", model, visits, "patients.parquet", at=labels)
    frozen = time_call("FrozenHistory2Vec.load", "History2Vec.keras")
    patient = visits.select([0])
    time_call("FrozenHistory2Vec.predict_risk", frozen, patient, **risk, note="one patient")
    arguments = f"History2Vec.keras claims.csv {flags} --at labels.csv --out rows.parquet"
    timer.time_command(f"encode {arguments}", note="History2Vec, with `--at`")
    timer.time_command(f"predict {arguments} --risk-codes {RISK_CODE} --days {HORIZON_DAYS}")

    options = {"visits": training, "held_out": held_out, "at": labels, "note": "with `at`"}
    time_call("evaluate", "outcome", model, **options, risk_codes=RISK_CODE, days=HORIZON_DAYS)
    transformer = time_call("History2VecTransformer", visits, model=model)
    time_call("History2VecTransformer.fit", transformer, labels, note="a trained model")
    time_call("History2VecTransformer.transform", transformer, labels)


def time_stays(timer):
    time_call, flags = timer.time_call, format_flags(STAY_COLUMNS)
    visits = timer.run_untimed(
        lambda: gc.read_visits("stays.csv", **STAY_COLUMNS, outcomes="readmitted")
    )
    training, held_out = split_visits(visits)
    timer.time_command(
        f"train-visits stays.csv {flags} --validation 0.2 --epochs 1 --out stays.keras"
    )
    transformer = time_call("Med2VecTransformer", epochs=1)
    time_call("Med2VecTransformer.fit_transform", transformer, held_out)
    model = time_call("Med2VecTransformer.fit", transformer, training).model_
    time_call("Med2VecTransformer.transform", transformer, visits)
    outcome = {"outcome": "readmitted", "positive": "NO"}
    time_call("evaluate", "next-visit", model, visits=visits)
    time_call("evaluate", "outcome", model, visits=visits, **outcome)
    timer.time_command(
        f"evaluate outcome stays.keras --visits stays.csv {flags} {format_flags(outcome)}"
    )
    for name in "one-hot", "svd":
        time_call("train_baseline", name, training, note=name)
    for name in "glove", "skip-gram", "autoencoder":
        time_call("train_baseline", name, training, epochs=1, note=name)


AREAS = time_resources, time_readers, time_codes, time_histories, time_stays
