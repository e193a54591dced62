"""Every docstring example runs, and every public class, function and method is documented."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import gensim_clinical
import gensim_clinical_plugins
from gensim_clinical import datasets, testing

FRAMEWORKS = {"gensim", "keras", "sklearn"}
PUBLIC_OBJECTS = {
    name: getattr(module, name)
    for module in (gensim_clinical, datasets, testing)
    for name in module.__all__
}
PUBLIC_CLASSES = {name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isclass(value)}


def list_doctests():
    finder = doctest.DocTestFinder()
    for package in gensim_clinical, gensim_clinical_plugins:
        submodules = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for module in package, *(import_module(info.name) for info in submodules):
            yield from (test for test in finder.find(module) if test.examples)


@pytest.mark.parametrize("test", list(list_doctests()), ids=lambda test: test.name)
def test_example(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False)
    assert result.attempted
    assert not result.failed


def get_package_name(value):
    return value.__module__.partition(".")[0]


def list_framework_bases(cls):
    return [base for base in cls.__mro__ if get_package_name(base) in FRAMEWORKS]


def list_public_methods(cls):
    """Yield the methods that this package defines and that override no framework's method."""
    framework_bases = list_framework_bases(cls)
    for name in dir(cls):
        if name.startswith("_") or any(name in vars(base) for base in framework_bases):
            continue
        attribute = inspect.getattr_static(cls, name)
        function = getattr(attribute, "__func__", attribute)  # unwraps static and class methods
        if inspect.isfunction(function) and get_package_name(function) == "gensim_clinical":
            yield function


def list_public_callables():
    functions = [value for value in PUBLIC_OBJECTS.values() if inspect.isfunction(value)]
    methods = [method for cls in PUBLIC_CLASSES.values() for method in list_public_methods(cls)]
    return list(dict.fromkeys([*PUBLIC_CLASSES.values(), *functions, *methods]))


def list_docstring_omissions(value):
    """Return the parameters and sections that the docstring of a class or function lacks."""
    docstring = inspect.cleandoc(value.__doc__ or "")
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", docstring, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    headings = re.findall(r"^[^\s:][^:\n]*", sections.get("Parameters", ""), re.MULTILINE)
    documented = {"self", "cls", *re.findall(r"\w+", " ".join(headings))}

    function = value
    if inspect.isclass(value):
        function = value.__init__
        for base in list_framework_bases(value):  # each documents its own parameters
            documented |= set(inspect.signature(base.__init__).parameters)
    omissions = []
    # An exception or a protocol has no constructor of its own.
    if inspect.isfunction(function) and get_package_name(function) != "typing":
        signature = inspect.signature(function)
        omissions += [name for name in signature.parameters if name not in documented]
        returns_value = function is value and signature.return_annotation not in (None, "None")
        if returns_value and not {"Returns", "Yields"} & set(sections):
            omissions.append("Returns")
    if ">>>" not in sections.get("Examples", ""):
        omissions.append("Examples")
    return omissions


@pytest.mark.parametrize("value", list_public_callables(), ids=lambda value: value.__qualname__)
def test_public_docstring_is_complete(value):
    assert list_docstring_omissions(value) == []


def test_omissions_are_detected():
    def scale_value(value, factor, *, offset=0) -> float:
        """Multiply by `factor`.

        Parameters
        ----------
        value, offset
            The number to multiply by factor, and the number to add.
        """

    assert list_docstring_omissions(scale_value) == ["factor", "Returns", "Examples"]


@pytest.mark.parametrize("name", PUBLIC_CLASSES)
def test_source_of_public_class_is_available(name):
    assert re.search(rf"^class {name}\b", inspect.getsource(PUBLIC_CLASSES[name]), re.MULTILINE)
