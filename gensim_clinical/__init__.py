"""Vectors for medical terms, codes and visits.

`__init__.pyi` lists the public names. Each is imported on first use, so that text work never
imports Keras.
"""

import lazy_loader

from .persistence.class_names import register_format_2_modules

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register_format_2_modules()
