"""Writing a scikit-learn forest as a classifier file that QuPath loads."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from mdss.cells.classes import CLASS_COLORS, CLASS_NAMES
from mdss.cells.classifiers import qupath_json as stored
from mdss.cells.classifiers.classifier import Origin


def export_forest(forest: Any, measurements: Sequence[str], origin: Origin) -> bytes:
    """Each tree casts one vote, as in QuPath; scikit-learn itself averages probabilities.

    The forest's classes are mdss's class codes.
    """
    count = len(measurements)
    trees = [stored.Tree(_nodes(estimator.tree_)) for estimator in forest.estimators_]
    model = {
        "format": 3,
        "is_classifier": 1,
        # OpenCV counts the class as one more variable, the only categorical one.
        "var_all": count + 1,
        "var_count": count,
        "ord_var_count": count,
        "cat_var_count": 1,
        # These have no part in predicting, but OpenCV checks them as it reads.
        "training_params": {
            "use_surrogates": 0,
            "max_categories": 10,
            "regression_accuracy": 0.0,
            "max_depth": 25,
            "min_sample_count": 10,
            "cross_validation_folds": 0,
            "nactive_vars": 0,
        },
        "global_var_idx": 1,
        "var_idx": list(range(count)),
        "var_type": [0] * count + [1],
        "cat_ofs": [0] * (2 * count),
        "class_labels": list(range(len(forest.classes_))),
        "missing_subst": [0.0] * (count + 1),
        "oob_error": 0.0,
        "ntrees": len(trees),
        "trees": trees,
    }
    file = {
        "object_classifier_type": "OpenCVMLClassifier",
        "mdss": origin,
        "filter": "DETECTIONS_ALL",
        "requestProbabilityEstimate": False,
        "pathClasses": [
            {"name": CLASS_NAMES[code], "color": CLASS_COLORS[code]} for code in forest.classes_
        ],
        "featureExtractor": stored.DefaultFeatureExtractor(list(measurements)),
        "classifier": {"class": "RTrees", "statmodel": {"opencv_ml_rtrees": model}},
    }
    return msgspec.json.encode(file) + b"\n"


def _nodes(tree: Any) -> list[stored.Node]:
    """Depth first, left before right. A branch whose leaves all agree becomes one leaf."""
    left, right = tree.children_left.tolist(), tree.children_right.tolist()
    feature, votes = tree.feature.tolist(), tree.value[:, 0].argmax(axis=1).tolist()
    # scikit-learn compares a float32 with a float64, OpenCV with a float32. Rounding the
    # threshold down keeps every float32 on its side.
    nearest = tree.threshold.astype(np.float32)
    threshold = np.where(nearest > tree.threshold, np.nextafter(nearest, -np.inf), nearest)

    def branch(index: int, depth: int) -> list[stored.Node]:
        vote = votes[index]
        if left[index] < 0:
            return [stored.Node(depth, vote, vote)]
        below = branch(left[index], depth + 1) + branch(right[index], depth + 1)
        if len(below) == 2 and below[0] == below[1]:
            return [msgspec.structs.replace(below[0], depth=depth)]
        # str() gives the fewest digits that read back as the same float32.
        split = stored.Split(feature[index], float(str(threshold[index])))
        return [stored.Node(depth, vote, vote, (split,)), *below]

    return branch(0, 0)
