"""Glossary loading times, and the time and memory of a generated UMLS of realistic size.

Usage: python benchmarks/glossary_loading.py sources
       python benchmarks/glossary_loading.py umls DIRECTORY [CHECKOUT]

DIRECTORY caches the generated UMLS (2.4 GB) between runs. CHECKOUT is a directory with another
commit of this repository, which is then measured too.
"""

import os
import sys
import tempfile
from pathlib import Path
from time import process_time
from timeit import repeat

from harness import (
    get_data_directory,
    get_peak_gigabytes,
    import_checkout,
    print_comparison,
    print_table,
    run_in_subprocess,
    time_call,
)

# As in a release, the concepts that have definitions have far more names than the others.
CONCEPT_COUNT, DEFINITION_INTERVAL, ATOMS_PER_DEFINED_CONCEPT = 3_300_000, 11, 20
SOURCES = ["ENG|MSH", "ENG|SNOMEDCT_US", "SPA|MSHSPA", "ENG|NCI", "FRE|MSHFRE"]
DEFINITION = "A disorder of the <b>inner ear</b>, as Ménière described it. " * 4
QUERY = "Chronic disorders 11 of kind 0"


def generate_atom_rows(concept, count):
    for atom in range(count):
        language, source = SOURCES[atom % len(SOURCES)].split("|")
        yield (
            f"C{concept:07}|{language}|{'S' if atom else 'P'}|L{concept:07}|PF|S{concept:07}|Y|"
            f"A{concept}{atom:02}||M{concept:07}|D{concept:06}|{source}|PT|{concept}|"
            f"Chronic disorder {concept} of kind {atom}|0|N|256|\n"
        )


def write_umls(directory):
    """Write 16M names of 3.3M concepts, and 450,000 definitions of 300,000 concepts."""
    with (
        (directory / "MRCONSO.RRF").open("w", encoding="utf-8") as names,
        (directory / "MRDEF.RRF").open("w", encoding="utf-8") as definitions,
        (directory / "MRSTY.RRF").open("w", encoding="utf-8") as types,
    ):
        for concept in range(CONCEPT_COUNT):
            types.write(f"C{concept:07}|T047|B2.2.1.2.1|Disease or Syndrome|AT{concept:08}|256|\n")
            if concept % DEFINITION_INTERVAL:
                names.writelines(generate_atom_rows(concept, 3 + (concept % 3 == 0)))
                continue
            names.writelines(generate_atom_rows(concept, ATOMS_PER_DEFINED_CONCEPT))
            for atom in range(1 + concept % 2):
                text = f"{DEFINITION}Number {concept}.{atom}"
                definitions.write(f"C{concept:07}|A{concept}{atom:02}|AT1||MSH|{text}|N||\n")


def measure_steps(checkout, source, location, output_path=None):
    """Return the seconds, and the peak memory so far, of loading a glossary and matching a term."""
    package = import_checkout(checkout)
    tokenizer_class, metrics = package.TermTokenizer, {}

    def measure_step(name, function):
        result, metrics[f"{name} (s)"] = time_call(function)
        metrics[f"{name}, peak memory (GB)"] = get_peak_gigabytes()
        return result

    glossary = measure_step("load", lambda: package.load_glossary(source, location))
    tokens = measure_step("first match", lambda: tokenizer_class(glossary)(QUERY))
    if tokens != ["chronic_disorder_11_of_kind_0"]:
        raise SystemExit(f"{QUERY!r} was tokenized as {tokens}")
    if output_path:
        measure_step("save", lambda: glossary.save(output_path))
        metrics["file size (GB)"] = output_path.stat().st_size / 1e9
    return metrics


def benchmark_umls(temporary_directory, directory, checkout=None):
    if not Path(directory, "MRCONSO.RRF").exists():
        write_umls(Path(directory))
    columns, path = [], temporary_directory / "umls.glossary"
    for tree in [None, checkout] if checkout else [None]:
        first = run_in_subprocess(measure_steps, tree, "umls", directory, path)
        second = run_in_subprocess(measure_steps, tree, path, None)
        columns.append(
            {f"From RRF files: {name}": value for name, value in first.items()}
            | {f"Saved, in a new process: {name}": value for name, value in second.items()}
        )
    print_comparison("UMLS", *columns)


def benchmark_common_sources(temporary_directory):
    from gensim_clinical import load_glossary, read_notes

    text_directory = get_data_directory() / "text"
    glossary = load_glossary("table", text_directory / "glossary/glossary.csv.gz")
    glossary.save(temporary_directory / "saved.glossary")

    def build_open_glossary():
        os.environ["GENSIM_CLINICAL_CACHE"] = tempfile.mkdtemp(dir=temporary_directory)
        load_glossary("open")

    jobs = {
        "table, 134,844 rows": lambda: load_glossary(
            "table", text_directory / "glossary/glossary.csv.gz"
        ),
        "the same, saved": lambda: load_glossary(temporary_directory / "saved.glossary"),
        "open, first call": build_open_glossary,
        "open, cached": lambda: load_glossary("open"),
        "hpo": lambda: load_glossary("hpo"),
        "icd, four systems": lambda: load_glossary("icd"),
        "icd, ICD9CM": lambda: load_glossary("icd", system="ICD9CM"),
        "notes, MTSamples": lambda: list(read_notes(text_directory / "mtsamples/mtsamples.csv.gz")),
    }
    seconds = {
        name: min(repeat(job, "gc.enable()", process_time, 3, 1)) for name, job in jobs.items()
    }
    print_table(["Load", "CPU seconds"], seconds.items())


if __name__ == "__main__":
    benchmark = {"sources": benchmark_common_sources, "umls": benchmark_umls}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark(Path(temporary_directory), *sys.argv[2:])
