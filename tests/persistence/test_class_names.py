"""Pickling by saved class name."""

import pickle
import sys
from types import ModuleType

import pytest

import gensim_clinical as gc
from gensim_clinical.persistence.class_names import PickledByName, resolve_class


def list_subclasses(cls):
    return [item for child in cls.__subclasses__() for item in (child, *list_subclasses(child))]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_does_not_name_defining_module(protocol, word2vec):
    content = pickle.dumps(word2vec.wv, protocol)
    assert gc.Vectors.__module__.encode() not in content
    loaded = pickle.loads(content)
    assert type(loaded) is gc.Vectors
    assert loaded.vectors.tolist() == word2vec.wv.vectors.tolist()


@pytest.mark.keras
def test_every_saved_name_resolves_to_its_class():
    for name in gc.__all__:
        getattr(gc, name)
    classes = [
        cls
        for cls in list_subclasses(PickledByName)
        if cls.__module__.startswith("gensim_clinical.")
        if cls is gc.CodeVectors or not cls.__subclasses__()
        if cls.__name__ != "_DeferredCopy"  # it pickles as CodeVectors
        if "__reduce__" not in vars(cls)  # DiskVisits pickles as Visits
    ]
    assert gc.Definition2Vec in classes
    # By name, because dataclass(slots=True) leaves the replaced class among the subclasses.
    assert [repr(resolve_class(cls.__name__)) for cls in classes] == list(map(repr, classes))


def test_subclass_from_another_package_keeps_its_module_path(monkeypatch):
    module = ModuleType("user_package")
    module.Vectors = type("Vectors", (gc.Vectors,), {"__module__": module.__name__})
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert type(pickle.loads(pickle.dumps(module.Vectors(2)))) is module.Vectors


@pytest.mark.parametrize(
    ("module_name", "name"),
    [
        ("ehr.code_groups", "CodeGroups"),
        ("ehr.code_groups", "_View"),
        ("ehr.encoding", "Weights"),
        ("ehr.groups", "Grouper"),
        ("ehr.vocabulary", "Vocabulary"),
        ("text.note_vectors", "NoteEncoder"),
    ],
)
def test_format_2_module_path_resolves(module_name, name):
    prefix = f"cgensim_clinical.{module_name}\n".encode()
    assert pickle.loads(prefix + f"{name}\n.".encode()) is resolve_class(name)
    with pytest.raises(AttributeError):
        pickle.loads(prefix + b"Absent\n.")
