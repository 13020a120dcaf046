"""`mdss demo`: the whole study on synthetic cohorts, through the same code as real data."""

import logging
from pathlib import Path

from mdss.demo.cohorts import SITES, write_demo_cohorts
from mdss.errors import MdssError
from mdss.files import write_text
from mdss.parallel import core_count
from mdss.study.classifiers import train_classifier
from mdss.study.evaluating import Evaluation, evaluate
from mdss.study.freshness import is_current, making
from mdss.study.project import STUDY_FILE
from mdss.version import VERSION

CLASSIFIER = "cell_classifier.json"
FIRST_LINE = "# A synthetic study, drawn by `mdss demo`."
STUDY = """\
{first_line}
train = "{sites[0]}"
cutoff = "{sites[1]}"
test = "{sites[2]}"
synthetic = true
engine = "builtin"
classifier = "{classifier}"

[training]
seed = {seed}
"""
log = logging.getLogger("mdss")


def run_demo(out: Path | str = "demo", *, seed: int = 0, workers: int | None = None) -> Evaluation:
    """Draw three cohorts in `out`, train a cell classifier on nine subjects, and run the study."""
    root = Path(out)
    study, classifier = root / STUDY_FILE, root / CLASSIFIER
    ours = study.is_file() and study.read_text(encoding="utf-8").startswith(FIRST_LINE)
    if not ours and any(root.glob("[!.]*")):
        raise MdssError(f"{root}: holds files that are not a demo's; give an empty folder as --out")
    if seed < 0:
        raise MdssError(f"--seed must not be negative, and is {seed}")
    if not is_current(classifier, key := f"{VERSION} {seed}"):
        with making(classifier, key):
            text = STUDY.format(
                first_line=FIRST_LINE, sites=SITES, classifier=CLASSIFIER, seed=seed
            )
            write_text(study, text)
            log.info(f"Drawing three synthetic cohorts in {root}")
            write_demo_cohorts(root, seed=seed, workers=workers or core_count())
            log.info("Training the cell classifier on nine subjects")
            train_classifier(
                project=root / SITES[0],
                out=classifier,
                tissue="synthetic",
                seed=seed,
                validate=False,
                workers=workers,
            )
    return evaluate(study, workers=workers)
