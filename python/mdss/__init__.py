"""From H&E slides of a primary melanoma to the risk of distant recurrence and death.

Each command is one of these functions. They load on first use, which keeps `import mdss` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mdss.errors import MdssError
from mdss.version import VERSION as __version__

if TYPE_CHECKING:
    from mdss.cells.store import read_cells as read_cells
    from mdss.demo.run import run_demo as run_demo
    from mdss.study.checking import check as check
    from mdss.study.classifiers import train_classifier as train_classifier
    from mdss.study.doctor import doctor as doctor
    from mdss.study.evaluating import evaluate as evaluate
    from mdss.study.overlays import overlay as overlay
    from mdss.study.predicting import predict as predict
    from mdss.study.sampling import sample as sample
    from mdss.study.scaffold import init as init
    from mdss.study.segmenting import segment as segment
    from mdss.study.status import status as status
    from mdss.study.table_evaluation import evaluate_table as evaluate_table
    from mdss.study.training import train as train
    from mdss.study.tuning import tune as tune
    from mdss.study.watching import watch as watch

_MODULES = {
    "check": "study.checking",
    "doctor": "study.doctor",
    "evaluate": "study.evaluating",
    "evaluate_table": "study.table_evaluation",
    "init": "study.scaffold",
    "overlay": "study.overlays",
    "predict": "study.predicting",
    "read_cells": "cells.store",
    "run_demo": "demo.run",
    "sample": "study.sampling",
    "segment": "study.segmenting",
    "status": "study.status",
    "train": "study.training",
    "train_classifier": "study.classifiers",
    "tune": "study.tuning",
    "watch": "study.watching",
}
__all__ = ["MdssError", "__version__", *_MODULES]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'mdss' has no attribute {name!r}")
    return getattr(import_module(f"mdss.{_MODULES[name]}"), name)
