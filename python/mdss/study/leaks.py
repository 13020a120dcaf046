"""A patient or a slide that appears twice would inflate every figure of a study."""

import filecmp
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mdss.slides.formats import slide_files
from mdss.study.clinical_records import patient_key
from mdss.study.cohort import Cohort
from mdss.study.job import Job


def repeated_patients(cohorts: Sequence[Cohort]) -> Iterator[str]:
    seen = defaultdict(list)
    for cohort in cohorts:
        for key in cohort.matching.slides:
            name = cohort.table.patients[key].id if cohort.table else key
            seen[patient_key(name)].append((cohort, name, patient_key(cohort.site_of(key))))
    for entries in seen.values():
        for (first, name, site), (second, _, other) in itertools.combinations(entries, 2):
            if first is not second and not (site and other and site != other):
                yield (
                    f"patient {name} is in both {first.project.name} and {second.project.name}; "
                    "if these are two people, give each project its own `site` in project.toml"
                )


def repeated_slides(cohorts: Sequence[Cohort]) -> Iterator[str]:
    by_size = defaultdict(list)
    for cohort in cohorts:
        matched = set(itertools.chain(*cohort.matching.slides.values()))
        for job in cohort.jobs:
            if job.out.name in matched and job.image == 0 and not job.fault and job.slide.exists():
                by_size[job.slide.stat().st_size].append((job, known_digest(job)))
    for same_size in by_size.values():
        for (first, ours), (second, theirs) in itertools.combinations(same_size, 2):
            if ours == theirs if ours and theirs else same_content(first, second):
                yield f"{first.slide} and {second.slide} are the same slide; remove or exclude one"


def known_digest(job: Job) -> str | None:
    record = job.folder.record()
    return record.source.digest if record and job.is_unchanged_since(record) else None


def same_content(first: Job, second: Job) -> bool:
    ours, theirs = slide_files(first.slide), slide_files(second.slide)
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(filecmp.cmp(*pair, shallow=False) for pair in pairs)
