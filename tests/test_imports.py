"""Imports follow the layers and form no cycle, and heavy libraries load only when needed."""

import ast
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import gensim_clinical
from gensim_clinical.cli.commands import COMMANDS

PACKAGE = "gensim_clinical"
PACKAGE_DIRECTORY = Path(gensim_clinical.__file__).parent
PLUGINS_DIRECTORY = Path(__file__).parent.parent / "plugins"

# A listed component imports only itself, lower layers, and the unlisted (shared) components.
PACKAGE_LAYERS = [
    {"ehr", "text"},
    {"datasets", "estimators", "evaluation", "loading"},
    {"report", "testing"},
    {"cli"},
    {"__main__"},
]
# Within these subpackages, a component never imports a higher layer.
SUBPACKAGE_LAYERS = {
    "ehr": [{"codes"}, {"data"}, {"inference", "io"}, {"training"}, {"models"}],
    "text": [{"io", "tokenization"}, {"kernel"}, {"corpus"}, {"vectors"}, {"models"}],
}
# The only imports that may point to a higher layer or close a cycle. Each imports a public name
# from the lazy top-level package, inside a function or under TYPE_CHECKING.
LATE_BINDINGS = {
    "glossary.glossary": {"TermTokenizer"},  # Glossary.coverage tokenizes raw notes
    "hooks": {"Concept", "Notes", "Result", "Visits"},  # return annotations of the hooks
}


def list_imports(node, package, deferred=False):
    """Yield each imported dotted name, and whether a function or TYPE_CHECKING defers it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, deferred) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from ((f"{module}.{alias.name}", deferred) for alias in node.names)
    elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == PACKAGE:
        yield f"{PACKAGE}.{node.attr}", deferred  # attribute access triggers a lazy import
    is_type_checking = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    deferred = deferred or is_type_checking or isinstance(node, ast.FunctionDef)
    for child in ast.iter_child_nodes(node):
        yield from list_imports(child, package, deferred)


def read_imports(path, package):
    return list(list_imports(ast.parse(path.read_text("utf-8")), package))


@cache
def read_package_imports():
    """Map each module, named relative to the package, to its imports."""
    imports = {}
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        parts = path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        imports[module] = read_imports(path, ".".join([PACKAGE, *parts[:-1]]))
    return imports


@cache
def build_import_graph():
    """Map each module to the modules that it imports anywhere, except for LATE_BINDINGS."""
    imports = read_package_imports()
    stub_imports = read_imports(PACKAGE_DIRECTORY / "__init__.pyi", PACKAGE)
    public_names = {name.rpartition(".")[2]: name for name, _ in stub_imports}
    graph = defaultdict(set)
    for module, names in imports.items():
        for name, deferred in names:
            if not name.startswith(f"{PACKAGE}."):
                continue
            target = name.removeprefix(f"{PACKAGE}.")
            if deferred and target in LATE_BINDINGS.get(module, ()):
                continue
            target = public_names.get(target, name).removeprefix(f"{PACKAGE}.")
            graph[module].add(target if target in imports else target.rpartition(".")[0])
    return graph


def list_edges():
    return [(module, name) for module, names in build_import_graph().items() for name in names]


def get_layer_index(layers, component):
    return next((index for index, layer in enumerate(layers) if component in layer), -1)


def test_imports_between_subpackages_follow_the_layers():
    assert ("report.report", "evaluation.result") in list_edges()
    violations = []
    for edge in list_edges():
        source, target = (module.partition(".")[0] for module in edge)
        source_index = get_layer_index(PACKAGE_LAYERS, source)
        if source != target and get_layer_index(PACKAGE_LAYERS, target) >= max(source_index, 0):
            violations.append(edge)
    assert violations == []


@pytest.mark.parametrize(("subpackage", "layers"), SUBPACKAGE_LAYERS.items())
def test_imports_within_a_subpackage_follow_the_layers(subpackage, layers):
    prefix = f"{subpackage}."
    modules = [module for module in read_package_imports() if module.startswith(prefix)]
    indices = {module: get_layer_index(layers, module.split(".")[1]) for module in modules}
    assert set(indices.values()) == set(range(len(layers))), "every module needs a layer"
    edges = [edge for edge in list_edges() if set(edge) <= set(modules)]
    assert [(source, target) for source, target in edges if indices[target] > indices[source]] == []


def test_modules_have_no_import_cycle():
    try:
        TopologicalSorter(build_import_graph()).prepare()
    except CycleError as error:
        pytest.fail(f"import cycle: {' imports '.join(reversed(error.args[1]))}", pytrace=False)


def test_every_listed_late_binding_is_a_deferred_import_of_a_public_name():
    for module, names in LATE_BINDINGS.items():
        assert names <= set(gensim_clinical.__all__)
        assert {(f"{PACKAGE}.{name}", True) for name in names} <= set(
            read_package_imports()[module]
        )


def test_the_package_never_imports_its_plugins():
    names = {name for imports in read_package_imports().values() for name, _ in imports}
    assert "pluggy" in names
    assert not [name for name in names if name.startswith("gensim_clinical_plugins")]


def test_plugins_import_public_names_only():
    paths = [
        *PLUGINS_DIRECTORY.glob("gensim_clinical_plugins/**/*.py"),
        *PLUGINS_DIRECTORY.glob("*/src/*.py"),
    ]
    names = {name for path in paths for name, _ in read_imports(path, "plugins.subpackage")}
    package_names = {name for name in names if name.startswith(f"{PACKAGE}.")}
    assert f"{PACKAGE}.hookimpl" in package_names
    assert package_names <= {f"{PACKAGE}.{name}" for name in gensim_clinical.__all__}


def test_every_public_name_resolves():
    assert "Med2Vec" in gensim_clinical.__all__
    assert all(callable(getattr(gensim_clinical, name)) for name in gensim_clinical.__all__)


def list_loaded_modules(code, working_directory):
    """Run `code` in a new process, and return the names of the modules that it loaded."""
    command = [sys.executable, "-c", f"{code}\nimport sys\nprint(*sys.modules)"]
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stdout.splitlines()[-1].split())


HELP_SCRIPT = """
from gensim_clinical.cli import main
from gensim_clinical.cli.commands import COMMANDS

for argv in [["--help"], *([name, "--help"] for name in COMMANDS)]:
    try:
        raise SystemExit(main(argv))
    except SystemExit as error:
        assert error.code == 0
assert main(["plugins"]) == 0
"""


def test_help_imports_no_heavy_library(tmp_path):
    modules = list_loaded_modules(HELP_SCRIPT, tmp_path)
    assert {f"{PACKAGE}.cli.commands.{name.replace('-', '_')}" for name in COMMANDS} <= modules
    assert not modules & {"keras", "tensorflow", "gensim", "numba", "pandas", "duckdb"}


TEXT_SCRIPT = """
from pathlib import Path
import gensim_clinical as gc
from gensim_clinical.cli import main

Path("notes.txt").write_text("".join(f"Gout and fever {i}, then a cough.\\n" for i in range(20)))
Path("terms.csv").write_text("term,definition\\ngout,Sore joint\\nfever,Heat\\ncough,A bark\\n")
Path("pairs.csv").write_text("gout,fever,1\\ngout,cough,2\\nfever,cough,3\\n")
for command in (
    "train-terms notes.txt --definitions terms.csv --out m.model",
    "similar m.model gout",
    "evaluate similarity m.model --pairs pairs.csv",
    "report m.model --out m.html",
    "export m.model --out v.parquet",
):
    assert main(command.split()) == 0
gc.Word2Vec([["a", "b"]], min_count=1)
gc.Definition2VecTransformer({"gout": "Sore joint"}).fit_transform(gc.read_notes("notes.txt"))
gc.Visits.from_sequences([[["a"]]])
"""


def test_text_models_never_import_keras(tmp_path):
    modules = list_loaded_modules(TEXT_SCRIPT, tmp_path)
    assert "gensim" in modules
    assert not modules & {"keras", "tensorflow", "jax", "torch"}
