"""One slide from its pixels to its sequences. A stage runs only if its own inputs changed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import shapely

from mdss.cells.annotations import read_annotations, read_region
from mdss.cells.classes import CLASS_NAMES, TUMOR
from mdss.cells.classifiers.classifier import UNKNOWN_TISSUE
from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.regions import ANALYSE, IGNORE, PROPOSED_TUMOR_REGION, TUMOR_REGION, write_regions
from mdss.cells.store import iter_cells
from mdss.cells.table import Cells
from mdss.cells.til import count_tils
from mdss.cells.tumor_region import propose_tumor_region
from mdss.files import digest, file_digest
from mdss.report.slide_page import write_slide_page
from mdss.slides.formats import slide_files
from mdss.slides.slide import Slide
from mdss.slides.survey import OVERRULE, Survey, survey_slide
from mdss.study import cell_stage
from mdss.study.areas import Areas, polygons_of
from mdss.study.folder import (
    CELLS,
    GEOJSON,
    MARKED_REGIONS,
    PAGE,
    SURVEY,
    TUMOR_PROPOSAL,
    exporter_of,
)
from mdss.study.job import Job, input_digest, stamp
from mdss.study.record import FORMAT, ClassifierNote, Stage, StageName
from mdss.study.til_summary import til_summary
from mdss.version import VERSION


def process_slide(job: Job) -> None:
    with job.open_slide() as slide:
        SlideRun(job, slide).run()


class SlideRun:
    def __init__(self, job: Job, slide: Slide) -> None:
        self.job, self.slide, self.folder, self.settings = job, slide, job.folder, job.settings
        self.record = record = job.start_record()
        files = slide_files(job.slide)
        if (now := stamp(files)) != record.source.stamp:
            record.source.stamp = now
            record.source.digest = digest([file_digest(file) for file in files])
        record.width, record.height, record.pixel_size_um = slide.width, slide.height, slide.mpp
        self.job_keys = {goal: job.key(goal, record.source.digest) for goal in ("cells", job.goal)}
        self.pixels = digest(FORMAT, record.source.digest, job.image, slide.mpp)
        self.marks = read_annotations(job.annotations, self.settings.classes)
        if job.region:
            self.marks = replace(self.marks, analyse=read_region(job.region))

    def run(self) -> None:
        record = self.record
        self.areas = Areas(self.survey(), self.marks)
        exclusion = None if self.job.keep else self.areas.survey.exclusion
        if exclusion:
            self.drop_cells_of_other_pixels()
        else:
            self.find_cells()
            exclusion = self.lack_of_cells()
        self.score(exclusion)
        if exclusion or self.basis_of("sequences") != self.sampling_basis():
            self.folder.drop(record, "sequences", "features")
            record.sampling = {}
        if self.job.goal == "sequences" and not exclusion:
            self.sample()
        self.conclude(exclusion or record.sampling.get("reason"), record.stages.values())
        record.finished |= self.job_keys
        self.folder.save(record)

    def conclude(self, exclusion: str | None, stages: Iterable[Stage | None]) -> None:
        record = self.record
        record.status, record.reason = ("excluded", exclusion) if exclusion else ("ok", None)
        record.overruled = self.job.keep
        record.warnings = [stage.warning for stage in stages if stage and stage.warning]
        if unknown := self.marks.unknown_classes:
            record.warnings.append(
                f"Annotations of unknown classes are unused: {', '.join(unknown)}"
            )
        if self.job.keep and (objection := self.areas.survey.exclusion):
            record.warnings.append(f"Kept although quality control objects: {objection}")
        record.warnings.sort()

    def is_fresh(self, name: StageName, key: str) -> bool:
        stage = self.record.stages.get(name)
        return stage is not None and stage.key == key and self.folder.holds_all(stage)

    def basis_of(self, name: StageName) -> str | None:
        return self.record.stages[name].basis if name in self.record.stages else None

    @contextmanager
    def writing(self, name: StageName, stage: Stage, *tables: str) -> Iterator[Path]:
        """A folder whose files become the stage's results, made under these tables of settings."""
        with self.folder.scratch() as scratch:
            yield scratch
            self.record.settings |= self.settings.tables(*tables)
            self.record.versions["mdss"] = VERSION
            self.folder.commit(self.record, name, stage, scratch)

    def survey(self) -> Survey:
        settings = self.settings
        key = digest(self.pixels, settings.tables("tissue", "quality"))
        if self.is_fresh("survey", key):
            return Survey.load(self.folder / SURVEY)
        with self.writing("survey", Stage(key), "tissue", "quality") as scratch:
            threads = self.job.threads
            survey = survey_slide(self.slide, settings.tissue, settings.quality, workers=threads)
            survey.save(scratch / SURVEY)
            self.record.quality = survey.shares
        return survey

    def cell_keys(self) -> tuple[str, str]:
        """What the outlines depend on, and what they and their classes depend on."""
        job, points = self.job, self.marks.points
        if job.export:
            outlines = digest(self.pixels, input_digest(job.export))
        else:
            detection = self.settings.tables("detection")
            outlines = digest(self.pixels, job.engine, detection, self.areas.searched.wkb)
        classifier = job.classifier and input_digest(job.classifier)
        corrections = shapely.get_coordinates(points.shapes).tobytes(), points.codes.tobytes()
        return outlines, digest(outlines, classifier, self.settings.tables("classes"), corrections)

    def drop_cells_of_other_pixels(self) -> None:
        if self.job.engine != "stored" and self.basis_of("cells") != self.cell_keys()[0]:
            self.folder.drop(self.record, "cells")
            self.record.counts = {}

    def find_cells(self) -> None:
        job, record = self.job, self.record
        if job.engine == "stored":
            return
        outlines, classes = self.cell_keys()
        stage = Stage(f"{classes}-{job.settings.all_measurements:d}", basis=outlines)
        if self.is_fresh("cells", stage.key):
            return
        earlier = record.stages.get("cells")
        if earlier and cell_stage.is_own_place(job):
            earlier.files.pop(GEOJSON, None)  # the user's now, so never to be removed
        reusable = earlier and earlier.basis == outlines and self.folder.holds(earlier, CELLS)
        with self.writing("cells", stage, "detection", "classes") as scratch:
            batches = self.imported(job.export) if job.export else self.classified(bool(reusable))
            batches = cell_stage.corrected(batches, self.marks, self.slide.mpp, scratch)
            cell_stage.store(batches, job, scratch)
            cells = cell_stage.positions(scratch / CELLS)
            if job.export:
                from mdss.cells.exports import check_cells_fit

                check_cells_fit(cells, self.slide, self.areas.survey, job.export)
            stage.warning = earlier.warning if earlier and reusable else self.damage()
            record.engine, record.counts = job.engine, cells.counts()

    def imported(self, export: Path) -> Iterator[Cells]:
        from mdss.cells.exports import read_export

        if origin := exporter_of(export):
            # Our own export leaves most measurements out, and the table beside it has them.
            yield from iter_cells(export.with_name(CELLS))
        else:
            yield from read_export(export, mpp=self.slide.mpp, classes=self.settings.classes)
        self.record.classifier = origin.classifier if origin else None

    def classified(self, reuse_outlines: bool) -> Iterator[Cells]:
        job = self.job
        classifier = load_classifier(job.classifier, self.settings.classes)
        if reuse_outlines:
            stored = iter_cells(self.folder / CELLS)
            yield from cell_stage.classified(stored, classifier, self.slide, job.threads)
        else:
            yield from cell_stage.detected(job, self.slide, self.areas, classifier)
        path = classifier.path
        self.record.classifier = ClassifierNote(
            path.name, input_digest(path), classifier.tissue, classifier.notice
        )

    def damage(self) -> str | None:
        self.slide.require_intact(self.areas.searched.area)
        if not (lost := len(self.slide.lost_boxes)):
            return None
        return (
            f"{lost} corrupt tile(s) of the file, {self.slide.lost_share:.2%} of it, read as glass"
        )

    @cached_property
    def cells(self) -> Cells:
        return self.areas.analysed_cells(self.folder)

    def lack_of_cells(self) -> str | None:
        if not len(self.cells):
            return "no cells were found in the analysed region"
        tumor, least = self.cells.counts()[CLASS_NAMES[TUMOR]], self.settings.min_tumor_cells
        if tumor < least and not self.job.keep:
            return f"no tumor: {tumor} tumor cells, fewer than {least}; {OVERRULE}"
        return None

    def sampling_basis(self) -> str:
        """All that sequences and scores take from the stages before them."""
        areas, cells = self.areas, self.record.stages.get("cells")
        classes = cells and cells.key.partition("-")[0]
        return digest(classes, areas.analysed.wkb, areas.avoided.wkb, areas.survey.glass)

    def score(self, exclusion: str | None) -> None:
        """The tumor region, its TIL scores, and the slide's page."""
        record, marks, survey, slide = self.record, self.marks, self.areas.survey, self.slide
        inputs = (self.sampling_basis(), record.stages["survey"].key, exclusion, self.job.keep)
        marked = {ANALYSE: marks.analyse, IGNORE: marks.ignore, TUMOR_REGION: marks.tumor}
        drawn = [region and region.wkb for region in marked.values()], marks.unknown_classes
        stage = Stage(digest(inputs, drawn, self.settings.tables("tumor_region")))
        if self.is_fresh("scores", stage.key):
            return
        record.til = {}
        with self.writing("scores", stage, "tumor_region") as scratch:
            write_regions(scratch / MARKED_REGIONS, marked)
            tumor = None if exclusion else self.score_tumor_region(stage, scratch)
            self.conclude(exclusion, [record.stages.get("cells"), stage])
            write_slide_page(
                scratch / PAGE,
                record,
                slide,
                survey,
                cells=None if exclusion else self.cells,
                cells_file=None if exclusion else self.folder / CELLS,
                tumor_region=tumor,
            )

    def score_tumor_region(self, stage: Stage, scratch: Path) -> shapely.Geometry:
        record, confirmed, mpp = self.record, self.marks.tumor, self.slide.mpp
        settings = self.settings.tumor_region
        region = confirmed or propose_tumor_region(self.cells, self.areas.survey, mpp, settings)
        region = polygons_of(region & self.areas.analysed)
        write_regions(
            scratch / TUMOR_PROPOSAL, {} if confirmed else {PROPOSED_TUMOR_REGION: region}
        )
        tissue = record.classifier.tissue if record.classifier else UNKNOWN_TISSUE
        record.til = til_summary(count_tils(self.cells, region, mpp), bool(confirmed), tissue)
        if region.is_empty:
            stage.warning = "No tumor region was found; check that the slide holds melanoma"
        return region

    def sample(self) -> None:
        from mdss.sampling.sampled import TILES
        from mdss.sampling.sampler import sample_slide, update_features

        record, settings, basis = self.record, self.settings, self.sampling_basis()
        sequences = Stage(digest(basis, record.name, settings.tables("sampling")), basis=basis)
        features = Stage(digest(sequences.key, settings.tables("features")))
        if not self.is_fresh("sequences", sequences.key) or not (self.folder / TILES).exists():
            self.folder.drop(record, "features")
            with self.writing("sequences", sequences, "sampling") as scratch:
                summary = sample_slide(
                    self.slide,
                    self.cells,
                    self.areas.analysed,
                    scratch,
                    name=record.name,
                    glass=self.areas.survey.glass,
                    avoid=self.areas.avoided,
                    sampling=settings.sampling,
                    features=settings.features,
                    workers=self.job.threads,
                )
                self.damage()
                record.sampling = asdict(summary)
                if summary.fitted:
                    sequences.warning = f"{summary.fitted} tile(s) were fitted to thin fragments"
            # The tile table holds the features, so it belongs to their stage.
            features.files[TILES] = sequences.files.pop(TILES)
            record.stages["features"] = features
            record.settings |= settings.tables("features")
        elif not self.is_fresh("features", features.key):
            with self.writing("features", features, "features") as scratch:
                update_features(self.folder.path, scratch, self.cells, settings.features)
