"""The names by which pickles refer to classes, so that a class can move to another module.

Saved files name `create_instance` in this module: neither can be renamed.
"""

import sys
from functools import cached_property, partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, SupportsIndex

#: From each saved name to the class, where that is not `gensim_clinical.<name>`.
_INTERNAL_CLASSES = {
    "CodeIndex": "gensim_clinical.ehr.codes.keys:CodeIndex",
    "Neighbours": "gensim_clinical.evaluation.neighbours:Neighbours",
    "CodeSets": "gensim_clinical.ehr.codes.code_sets:CodeSets",
    "DefinitionCache": "gensim_clinical.text.models.definition_cache:DefinitionCache",
    "HistoryTargets": "gensim_clinical.ehr.data.history_targets:HistoryTargets",
    "NoteEncoder": "gensim_clinical.text.vectors.note_encoder:NoteEncoder",
    "PhraseEncoder": "gensim_clinical.text.vectors.phrase_encoder:PhraseEncoder",
    "Vocabulary": "gensim_clinical.ehr.data.vocabulary:Vocabulary",
    "Weights": "gensim_clinical.ehr.inference.encoding:Weights",
    "_View": "gensim_clinical.ehr.codes.code_groups:_SystemView",
}
#: The modules in which format 2 pickles of encoders, groupers and `FrozenMed2Vec` name classes.
_FORMAT_2_MODULES = (
    "ehr.code_groups",
    "ehr.encoding",
    "ehr.groups",
    "ehr.vocabulary",
    "text.note_vectors",
)


class PickledByName:
    """Base class of objects that pickle under their saved name rather than their module path.

    A subclass must be exported by `gensim_clinical` or listed in `_INTERNAL_CLASSES`. Subclasses
    from other packages pickle as usual.
    """

    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        reduced, cls = super().__reduce_ex__(max(int(protocol), 2)), type(self)
        if cls.__module__.startswith("gensim_clinical.") and reduced[1] == (cls,):
            return create_instance, (cls.__name__,), *reduced[2:]
        return reduced


def omit_cached_properties(instance: object) -> dict[str, Any]:
    """Return the attributes to pickle: all but the values of `cached_property` members."""
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(type(instance), name, None), cached_property)
    }


def create_instance(name: str) -> Any:
    """Return an uninitialized instance of the class with this saved name."""
    cls = resolve_class(name)
    return cls.__new__(cls)


def resolve_class(name: str) -> Any:
    """Return the class with this saved name, or raise `AttributeError`."""
    return resolve_name(_INTERNAL_CLASSES.get(name, f"gensim_clinical:{name}"))


def resolve_internal_class(module_name: str, name: str) -> Any:
    """Act as `__getattr__` of a module that format 2 pickles name."""
    if not name.lstrip("_")[:1].isupper():
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
    return resolve_class(name)


def register_format_2_modules() -> None:
    """Let `pickle.load` find the classes that format 2 pickles name by module path."""
    for name in _FORMAT_2_MODULES:
        module = ModuleType(f"gensim_clinical.{name}")
        vars(module)["__getattr__"] = partial(resolve_internal_class, module.__name__)
        sys.modules[module.__name__] = module
