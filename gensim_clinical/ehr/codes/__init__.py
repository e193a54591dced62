"""Code systems, keys, descriptions and groups."""

from functools import partial

from ...persistence.class_names import resolve_internal_class

# Format 2 pickles of `FrozenMed2Vec` name `CodeIndex` in this module.
__getattr__ = partial(resolve_internal_class, __name__)
