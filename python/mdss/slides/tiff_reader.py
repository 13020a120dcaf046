"""Which pages of a TIFF are scanned images: OME-TIFF, Leica SCN, Aperio and plain files."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPages, TiffPageSeries

from mdss.slides.levels import Level, Scan
from mdss.slides.tiff_level import TiffLevel

MICROMETRES = {
    "nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "\\u00B5m": 1.0, "micron": 1.0, "microns": 1.0,
    "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25_400.0,
}  # fmt: skip
RESOLUTION_UNITS = {
    RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}  # fmt: skip
# Photographs of the whole glass and of its label, which can show a patient's name.
PHOTOGRAPH = re.compile(r"\b(label|macro|overview|thumbnail|preview)\b", re.IGNORECASE)
# Converters can drop those names. Such photographs are smaller than this, and have coarser pixels.
MAX_PHOTOGRAPH_PIXELS = 8_000_000
MIN_PHOTOGRAPH_MPP = 4.0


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
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image/{*}Pixels")
    found = list(zip(tiff.series, map(_ome_mpp, images), strict=False))
    largest = max(found, key=lambda image: image[0].keyframe.size)[0]
    scans = []
    for place, (series, mpp) in enumerate(found):
        if series is largest or _is_region(series, mpp, (other for other, _ in found)):
            levels = [_ome_level(path, level) for level in series.levels]
            scans.append(Scan(levels, mpp or _tagged_mpp(tiff, series.keyframe), series=place))
    return scans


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


def _is_region(
    series: TiffPageSeries, mpp: tuple[float, float] | None, others: Iterable[TiffPageSeries]
) -> bool:
    page = series.keyframe
    if PHOTOGRAPH.search(series.name.replace("_", " ")):
        return False
    if any(_is_reduction(page, other.keyframe) and len(other.levels) == 1 for other in others):
        return False  # a pyramid's level, stored as an image of its own
    if mpp:
        return mpp[0] < MIN_PHOTOGRAPH_MPP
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
