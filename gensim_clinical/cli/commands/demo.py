"""The `demo` command: History2Vec, Definition2Vec and their reports on simulated data, offline."""

import argparse
from contextlib import suppress
from functools import partial
from pathlib import Path
from shlex import quote
from typing import Any

from ...datasets import simulate_notes, simulate_visits
from ...datasets.conditions import CONDITIONS
from ...evaluation.visits.outcome import RISK_BASELINE
from ...formatting import format_text_table
from ..console import initialize_keras, print_result, print_status, show_progress
from ..outputs import validate_output_flag
from ..parser import CommandParser
from ..terms import train_term_model
from ..visits import fit_visit_model
from .similar import find_neighbours, format_neighbours, shorten_text

USAGE = "--out DIRECTORY"
_UNSEEN_TERM = "Hematemesis"
_TERM_QUERIES = ("Heart attack", "wheezing", _UNSEEN_TERM)
_CODE_QUERIES = ("428.0", "250.00", "493.90")
_NEIGHBOUR_COUNT = 5
_OUTCOME_NAME = "New heart failure within a year"
_RISK_CODE, _HORIZON_DAYS = "ICD9CM/428", 365


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="DIRECTORY", help="where to save the models and reports"
    )


def run_command(args: argparse.Namespace) -> None:
    with suppress(FileExistsError):
        Path(args.out).expanduser().mkdir(parents=True)
    directory = validate_output_flag(args, is_directory=True)
    model_paths = terms_path, visits_path = directory / "terms.model", directory / "visits.keras"
    report_paths = [path.with_suffix(".html") for path in model_paths]
    for path in *model_paths, *report_paths:
        validate_output_flag(argparse.Namespace(out=path))
    visit_model, risk_results, risk_text = _run_history_demo(visits_path, report_paths[1])
    term_model = _run_term_demo(terms_path, report_paths[0])

    neighbours = {}
    sections = ["All visits and notes are simulated.", risk_text, "Nearest neighbours:"]
    for wv, queries in (visit_model.wv, _CODE_QUERIES), (term_model.wv, _TERM_QUERIES):
        for query in queries:
            neighbours[query] = find_neighbours(wv, query, _NEIGHBOUR_COUNT)
            text = format_neighbours(wv, query, neighbours[query])
            if query == _UNSEEN_TERM:
                text = f"No note contains this term: its vector comes from its definition.\n{text}"
            sections.append(text)
    sections.append(
        f"Saved {visits_path} and {terms_path}.\n"
        f"Open their reports, {report_paths[1]} and {report_paths[0]}, in a browser. Or try:\n"
        f'  gensim-clinical similar {quote(str(terms_path))} "coughing up blood"\n'
        f"  gensim-clinical similar {quote(str(visits_path))} 42731"
    )
    result = {"simulated": True, "models": model_paths, "reports": report_paths}
    result |= {"unseen": _UNSEEN_TERM, "neighbours": neighbours, **risk_results}
    print_result(args, result, "\n\n".join(sections))


def _run_term_demo(model_path: Path, report_path: Path) -> Any:
    """Train, save, evaluate and return a Definition2Vec model."""
    from ... import Report, evaluate, load_glossary
    from ...glossary.normalization import make_term_key

    notes = simulate_notes()
    print_status(f"Definition2Vec on {len(notes):,} simulated notes, with the real HPO definitions")
    model = train_term_model(notes, load_glossary("hpo"))
    model.save(model_path)
    # Each finding's group is its condition, which is named after its first finding.
    seen: dict[str, str] = {}
    unseen = {}
    for condition in CONDITIONS:
        seen |= dict.fromkeys(condition.findings, condition.findings[0])
        unseen[condition.unseen_finding] = condition.findings[0]
    groups = {make_term_key(term): group for term, group in (seen | unseen).items()}
    score = partial(
        evaluate,
        against={"skip-gram": "skip-gram"},
        notes=notes,
        grouper=lambda term: groups.get(make_term_key(term)),
    )
    with show_progress("Evaluating and writing the report"):
        results = {
            "Findings in no note, by condition": score("neighbours", model, queries=list(unseen)),
            "Findings in the notes, by condition": score("clustering", model, keys=list(seen)),
        }
        Report(model, results, title="Definition2Vec on simulated notes").save(report_path)
    return model


def _run_history_demo(model_path: Path, report_path: Path) -> tuple[Any, dict[str, Any], str]:
    """Train, save and evaluate a History2Vec model. Return it, its results and their text."""
    visits = simulate_visits(6000)
    print_status(f"History2Vec on {len(visits):,} simulated visits, with real ICD-9 codes")
    training, held_out = visits.split(0.3, seed=0)
    initialize_keras()
    from ... import History2Vec, Report, evaluate

    model = History2Vec.from_visits(training, code_size=64, vector_size=64)
    fit_visit_model(model, training, validation_data=held_out, epochs=5)
    model.save(model_path)
    labels = _create_labels(visits)
    with show_progress("Evaluating and writing the report"):
        options = {"visits": training, "held_out": held_out, "at": labels, "draws": 2}
        result = evaluate("outcome", model, risk_codes=_RISK_CODE, days=_HORIZON_DAYS, **options)
        title = "History2Vec on simulated visits"
        Report(model, {_OUTCOME_NAME: result}, title=title).save(report_path)

    risks = result.baselines[RISK_BASELINE].items
    row = labels.iloc[[risks["row"][risks["risk"].argmax()]]]
    explanation = model.explain_risk(held_out, [_RISK_CODE], days=_HORIZON_DAYS, at=row)
    contributions = [
        (f"{value:+.2f}", code, shorten_text(description))
        for code, description, value in explanation.itertuples(index=False)
    ]
    comparison = str(result).rpartition("\n\n")[2]
    text = (
        f"{_OUTCOME_NAME}, in held-out patients. auc@16 uses 16 labels per class.\n"
        f"{comparison}\n\n"
        f"The highest risk is {risks['risk'].max():.0%}. Its log-odds is the sum of:\n"
        f"{format_text_table(contributions, '  ')}"
    )
    return model, {"outcome": result.to_dict(), "explanation": explanation.to_dict("records")}, text


def _create_labels(visits: Any) -> Any:
    """Label whether `_RISK_CODE` first occurs in each patient's last year of observation."""
    import numpy as np
    import pandas as pd

    ids = visits.ids.assign(start=visits.ids["observation_end"] - pd.Timedelta(days=_HORIZON_DAYS))
    has_code = [any(code.startswith(_RISK_CODE) for code in visits[row]) for row in ids.index]
    ids["onset"] = ids["time"].where(np.array(has_code))
    patients = ids.groupby("patient", observed=True)[["time", "start", "onset"]].min()
    is_at_risk = (patients["time"] <= patients["start"]) & ~(patients["onset"] <= patients["start"])
    patients = patients[is_at_risk]
    columns = {"prediction_time": patients["start"], "boolean_value": patients["onset"].notna()}
    return pd.DataFrame(columns).rename_axis("subject_id").reset_index()
