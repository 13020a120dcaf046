"""The accuracy of the tissue mask and of quality control: `python -m benchmarks.quality`."""

import gzip
from collections.abc import Callable, Iterator
from functools import partial

import imagecodecs
import numpy as np
import shapely
from PIL import Image

from benchmarks.timing import DATA
from mdss.arrays import Mask, Rgb
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.opening import open_slide
from mdss.slides.slide import Slide
from mdss.slides.survey import Survey, survey_slide
from tests.support import artefacts as spoil
from tests.support.array_slides import slide_from_array
from tests.support.slides import on_glass

MPP = 0.5
OTHER_CLEAN = {
    "slides/breast_40x.svs": None,
    "slides/colon_20x.svs": None,
    "small_slides/CMU-1-Small-Region.svs": None,
    "small_slides/HE_example.tif": None,
    "small_slides/OS-1-detail.ome.tif": None,
    "small_slides/TCGA-CR-7395-01A-01-TS1.svs": 0.5,
    "melanoma/training_set_metastatic_roi_094.tif": 0.23,
    "melanoma/metastatic_roi_076_halfres.png": 0.5,
}
# These state no pixel size. The first three are judged from their cells; the rest are overviews
# of whole slides, enlarged here so that a pen stroke is about as wide as on a real scan.
PEN_MARKS = {
    "high-nuclei-score-red-pen-level1.png": 1,
    "tcga-red-pen.png": 2,
    "no-tissue-green-pen.png": 1,
    "histoqc_pen_green.png": 8,
    "wsi-blue-pen.png": 32,
}


def survey(slide: Slide) -> Survey:
    return survey_slide(slide, TissueSettings(), QualitySettings())


def scanned(rgb: Rgb) -> Survey:
    """Through JPEG, as a scanner would store it."""
    stored = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(rgb, level=70))
    return survey(slide_from_array(stored, MPP))


def on_grid(where: Mask, found: Survey) -> Mask:
    return np.asarray(Image.fromarray(where).resize(found.tissue.shape[::-1]))


def describe(found: Survey) -> str:
    shares = ", ".join(f"{name} {share:.1%}" for name, share in found.shares.items() if share)
    return f"{shares or 'no artefact'}; {(found.exclusion or 'kept').partition(';')[0]}"


def dimmed(rgb: Rgb) -> Rgb:
    return (rgb * np.float32(0.8)).astype(np.uint8)


def clean(images: list[Rgb]) -> Iterator[str]:
    variants: dict[str, Callable[[Rgb], Rgb]] = {
        "as published": lambda rgb: rgb,
        "stain x 0.5": partial(spoil.restained, strength=0.5),
        "stain x 1.5": partial(spoil.restained, strength=1.5),
        "lamp x 0.8, no glass in view": dimmed,
    }
    for name, change in variants.items():
        found = [scanned(change(rgb)) for rgb in images]
        usable = [each.tissue.mean() * (1 - sum(each.shares.values())) for each in found]
        yield (
            f"{len(images)} clean images, {name}: {sum(bool(each.exclusion) for each in found)} "
            f"excluded; usable area {np.mean(usable):.1%}, at worst {min(usable):.1%}"
        )
    excluded = sum(bool(scanned(dimmed(on_glass(rgb, 100))).exclusion) for rgb in images)
    yield f"{len(images)} clean images, lamp x 0.8, on glass: {excluded} excluded"
    for name, mpp in OTHER_CLEAN.items():
        yield f"{name}: {describe(survey(open_slide(DATA / name, mpp=mpp)))}"


def nuclei_kept() -> Iterator[str]:
    for name in ("breast_40x", "colon_20x"):
        found = survey(open_slide(DATA / f"slides/{name}.svs"))
        with gzip.open(DATA / f"qupath/whole_slides/{name}.nuclei.csv.gz", "rt") as file:
            x, y = np.loadtxt(file, delimiter=",", skiprows=1, usecols=(0, 1), unpack=True)
        inside = shapely.contains_xy(found.tissue_region() - found.artefact_region(), x, y)
        yield f"{name}: {inside.mean():.2%} of QuPath's nuclei lie in usable tissue"


def added(images: list[Rgb]) -> Iterator[str]:
    """Each image is mirrored to 0.5 mm a side, and spoilt in its left third or along a band."""
    third, stripe = partial(spoil.left_part, share=1 / 3), partial(spoil.band, width_px=200)
    cases = [
        *(
            (f"pigment on {cover:.0%}", "melanin", third, partial(spoil.with_pigment, cover=cover))
            for cover in (0.2, 0.4, 0.6, 1.0)
        ),
        *(
            (f"blur of {sigma} um", "blur", third, partial(spoil.with_blur, sigma_um=sigma))
            for sigma in (1, 1.5, 2, 4)
        ),
        *((f"{ink} ink", "ink", stripe, partial(spoil.with_ink, colour=ink)) for ink in spoil.INKS),
        ("fold", "fold", stripe, lambda rgb, where, _: spoil.with_fold(rgb, where)),
    ]
    mirrored = [np.pad(rgb[:448, :448], ((0, 576), (0, 576), (0, 0)), "reflect") for rgb in images]
    for name, kind, place, add in cases:
        where = place(mirrored[0].shape)
        figures = []
        for rgb in mirrored:
            found = scanned(add(rgb, where, MPP))
            truth = on_grid(where, found)
            unused = ~found.tissue | np.any(list(found.artefacts.values()), axis=0)
            figures.append([found.artefacts[kind][truth], unused[truth], unused[~truth]])
        named, left_out, beside = (np.mean(column) for column in zip(*figures, strict=True))
        yield f"{name}: {named:.0%} as {kind}, {left_out:.0%} left out; {beside:.0%} of the rest"


def real() -> Iterator[str]:
    for name, mpp in PEN_MARKS.items():
        picture = Image.open(DATA / "pen_marks" / name).convert("RGB")
        zoom = max(1, mpp // 2)
        # Nearest neighbours, since a smooth enlargement would be a blur.
        rgb = np.asarray(picture).repeat(zoom, axis=0).repeat(zoom, axis=1)
        found = survey(slide_from_array(rgb, mpp / zoom))
        ink = found.artefacts["ink"]
        yield f"{name}: ink on {ink.mean():.1%} of the image; of the tissue: {describe(found)}"
        if (mask := DATA / "pen_marks" / name.replace(".png", "_mask.png")).exists():
            pen = on_grid(np.asarray(Image.open(mask)), found)
            yield f"  {ink[pen].mean():.1%} of its published pen mask is found"
    for name in ("OS-2-ndpi.ome.tif", "test3-TRITC-2-560.ndpi", "sm_image.dcm"):
        yield f"{name}: {describe(survey(open_slide(DATA / 'small_slides' / name)))}"


def main() -> None:
    paths = sorted((DATA / "labelled_cells/images").glob("*.png"))
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    for lines in (clean(images), nuclei_kept(), added(images[::3]), real()):
        print(*lines, sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
