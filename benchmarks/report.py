"""Building and opening a report: `python benchmarks/report.py [CODES]`. It needs `chromium`.

The codes, descriptions and CCSR groups are ICD-10-CM's. Each vector is a random non-negative
projection of its description's words, so no data directory is needed.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import format_upper_bound, measure_best_times, print_table
from playwright.sync_api import sync_playwright
from scipy.spatial import KDTree
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from gensim_clinical import CodeVectors, Report, load_glossary, load_grouper
from gensim_clinical.report import layout

CHROMIUM_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
CHROMIUM_FLAGS += "--disable-component-update --disable-sync"
WAIT_FOR_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
LAYOUT_CODE_COUNT = 2000


def build_code_vectors(count):
    rng, ccsr = np.random.default_rng(0), load_grouper("ccsr")
    descriptions = {
        concept.id: concept.terms[0]
        for concept in load_glossary("icd", system="ICD10CM")
        if concept.terms
    }
    codes = rng.choice(list(descriptions), count, replace=False).tolist()
    words = TfidfVectorizer().fit_transform(map(descriptions.get, codes))
    wv = CodeVectors(200)
    wv.add_vectors(codes, words @ rng.gamma(0.05, size=(words.shape[1], 200)))
    wv.descriptions, wv.groups = descriptions, {code: ccsr(code) for code in codes}
    wv.expandos["patients"] = np.full(count, 11)
    return wv


def time_in_browser(path, count):
    """Return the seconds to paint the map and to paint a search, each the maximum of 3 runs."""
    open_seconds, search_seconds = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or sys.exit("this benchmark needs chromium"),
            args=CHROMIUM_FLAGS.split(),
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
        )
        for _ in range(3):
            page = browser.new_page()
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.wait_for_selector(f"#map[data-drawn='{count}']")
            page.evaluate(WAIT_FOR_PAINT)
            open_time = time.perf_counter()
            page.fill("#search", "fracture")
            page.evaluate(WAIT_FOR_PAINT)
            open_seconds.append(open_time - start)
            search_seconds.append(time.perf_counter() - open_time)
            page.close()
    return max(open_seconds), max(search_seconds)


def compare_layouts(unit_vectors):
    """Yield each method's seconds and the fraction of nearest neighbours that it preserves."""
    true_neighbours, _ = layout.find_nearest_neighbours(unit_vectors, 10)
    for name, compute_layout in {
        "the report's": lambda: layout.compute_layout(
            unit_vectors, layout.find_nearest_neighbours(unit_vectors, 10)[0]
        ),
        "scikit-learn's t-SNE": lambda: TSNE(random_state=0).fit_transform(unit_vectors),
    }.items():
        start = time.perf_counter()
        points = compute_layout()
        seconds = time.perf_counter() - start
        map_neighbours = KDTree(points).query(points, 11)[1][:, 1:]
        yield (
            name,
            seconds,
            float((true_neighbours[:, :, None] == map_neighbours[:, None]).any(axis=2).mean()),
        )


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 30_000
    wv = build_code_vectors(count)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report.html")
        build_seconds = measure_best_times({"build": lambda: Report(wv).save(path)}, rounds=1)[
            "build"
        ]
        open_seconds, search_seconds = time_in_browser(path, count)
        row = (
            count,
            build_seconds,
            path.stat().st_size / 1e6,
            open_seconds,
            format_upper_bound(open_seconds, 2),
            search_seconds,
        )
    print_table(["Codes", "Build, s", "MB", "Open, s", "Target", "First search, s"], [row])
    unit_vectors = normalize(wv.vectors[:LAYOUT_CODE_COUNT])
    print_table(
        [f"Map of {len(unit_vectors):,} codes", "Seconds", "Neighbours preserved"],
        compare_layouts(unit_vectors),
    )
