"""Which pages of a TIFF are scanned images: OME-TIFF, Leica SCN, Aperio and plain files."""

import logging
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPages, TiffPageSeries

from mdss.slides.formats import PHOTOGRAPH
from mdss.slides.levels import Level, Scan
from mdss.slides.tiff_level import TiffLevel

# A damaged file gets one line of ours, without tifffile's remarks on its offsets before it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

MICROMETRES = {
    "nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "\\u00B5m": 1.0, "micron": 1.0, "microns": 1.0,
    "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25_400.0,
}  # fmt: skip
RESOLUTION_UNITS = {
    RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}  # fmt: skip
# Converters can drop a label's or overview's name. Those are smaller than this, and coarser.
MAX_PHOTOGRAPH_PIXELS = 8_000_000
MIN_PHOTOGRAPH_MPP = 4.0


class _OmeImage(NamedTuple):
    series: TiffPageSeries
    mpp: tuple[float, float] | None


def plain_scan(path: Path, tiff: TiffFile) -> Scan:
    """The first page, with the pages that are tiled reductions of it."""
    base = tiff.pages.first
    pages = [*(TiffPages(base) if base.subifds else []), *tiff.pages[1:]]
    levels: list[Level] = [TiffLevel(path, [base])]
    for page in sorted((page.aspage() for page in pages), key=lambda page: -page.imagewidth):
        is_photograph = PHOTOGRAPH.search(page.description.partition("|")[0])
        if page.is_tiled and not is_photograph and _is_reduction(page, base):
            levels.append(TiffLevel(path, [page]))
    return Scan(levels, _tagged_mpp(tiff, base))


def ome_scans(path: Path, tiff: TiffFile) -> list[Scan]:
    stated = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image/{*}Pixels")
    images = [_OmeImage(*pair) for pair in zip(tiff.series, map(_ome_mpp, stated), strict=False)]
    largest = max(images, key=lambda image: image.series.keyframe.size)
    return [
        Scan(
            [_ome_level(path, level) for level in image.series.levels],
            image.mpp or _tagged_mpp(tiff, image.series.keyframe),
            series=place,
        )
        for place, image in enumerate(images)
        if not PHOTOGRAPH.search(image.series.name)
        and (image is largest or _is_region(image, images))
    ]


def leica_scans(path: Path, tiff: TiffFile) -> list[Scan]:
    """One for each scanned region. Lengths in the file are nanometres."""
    scans = []
    for collection in ElementTree.fromstring(tiff.pages.first.description).findall("{*}collection"):
        for place, image in enumerate(collection.findall("{*}image")):
            view = image.findall("{*}view")[0].attrib
            if all(view[size] == collection.get(size) for size in ("sizeX", "sizeY")):
                continue  # the photograph of the whole glass
            levels = [
                TiffLevel(path, [tiff.pages[int(level.attrib["ifd"])]])
                for level in image.findall("{*}pixels/{*}dimension")
                if level.get("z", "0") == level.get("c", "0") == "0"
            ]
            levels.sort(key=lambda level: -level.width)
            across, down = (
                int(view["sizeX"]) / levels[0].width,
                int(view["sizeY"]) / levels[0].height,
            )
            origin = int(int(view["offsetX"]) / across), int(int(view["offsetY"]) / across)
            scans.append(Scan(levels, (across / 1000, down / 1000), origin, series=place))
    return scans


def _is_reduction(page: TiffPage, base: TiffPage) -> bool:
    """Whether one factor, give or take rounding, shrinks the base's size to the page's."""
    least = max(base.imagewidth / (page.imagewidth + 1), base.imagelength / (page.imagelength + 1))
    width, height = max(page.imagewidth - 1, 0.5), max(page.imagelength - 1, 0.5)
    return 1 < least <= min(base.imagewidth / width, base.imagelength / height)


def _is_region(image: _OmeImage, images: list[_OmeImage]) -> bool:
    """As against a nameless photograph, or a pyramid's level stored as an image of its own."""
    page = image.series.keyframe
    for other in images:
        if _is_reduction(page, other.series.keyframe) and (not image.mpp or image.mpp != other.mpp):
            return False
    if image.mpp:
        return image.mpp[0] < MIN_PHOTOGRAPH_MPP
    return page.imagewidth * page.imagelength > MAX_PHOTOGRAPH_PIXELS


def _ome_level(path: Path, series: TiffPageSeries) -> Level:
    """The first plane, or the three that hold its colours."""
    count = 3 if series.axes == "CYX" and series.shape[0] == 3 else 1
    return TiffLevel(path, [page for page in series[:count] if page is not None])


def _ome_mpp(pixels: ElementTree.Element) -> tuple[float, float] | None:
    across, down = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * MICROMETRES.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return (across, down or across) if across else None


def _tagged_mpp(tiff: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    if stated := re.search(r"\|\s*MPP = (\d+[.,]?\d*)", page.description):
        return (mpp := float(stated[1].replace(",", "."))), mpp
    unit = (tiff.imagej_metadata or {}).get("unit") or RESOLUTION_UNITS.get(
        RESUNIT(page.resolutionunit)
    )
    across, down = page.resolution
    if unit not in MICROMETRES or "XResolution" not in page.tags or not across or not down:
        return None
    return MICROMETRES[unit] / across, MICROMETRES[unit] / down
