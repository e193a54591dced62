"""Built-in definition sources."""

from collections.abc import Callable, Iterable, Mapping

from gensim_clinical import Concept, hookimpl


@hookimpl
def clinical_definition_sources() -> Mapping[str, Callable[..., Iterable[Concept]]]:
    from .icd import read_icd
    from .mesh import read_mesh
    from .obo import read_hpo, read_obo
    from .open_glossary import read_open_glossary
    from .table import read_table
    from .umls import read_umls
    from .wikipedia import read_wikipedia

    return {
        "hpo": read_hpo,
        "icd": read_icd,
        "mesh": read_mesh,
        "obo": read_obo,
        "open": read_open_glossary,
        "table": read_table,
        "umls": read_umls,
        "wikipedia": read_wikipedia,
    }
