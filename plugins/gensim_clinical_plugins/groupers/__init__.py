"""Built-in groupers."""

from collections.abc import Callable, Mapping, Sequence

from gensim_clinical import hookimpl


@hookimpl
def clinical_groupers() -> Mapping[str, Callable[..., Callable[[str], Sequence[str]]]]:
    from .ccs import load_ccs
    from .ccsr import load_ccsr
    from .hierarchies import load_atc, load_icd_category, load_icd_chapter
    from .table import load_table

    return {
        "atc": load_atc,
        "ccs": load_ccs,
        "ccsr": load_ccsr,
        "icd-category": load_icd_category,
        "icd-chapter": load_icd_chapter,
        "table": load_table,
    }
