"""Open any slide: choose its reader, and settle its pixel size."""

from dataclasses import replace
from pathlib import Path

from mdss.errors import SlideError
from mdss.slides.formats import slide_name
from mdss.slides.levels import Scan
from mdss.slides.slide import Slide

# From a 100x objective to a 5x one. A 20x or 40x size that is off tenfold falls outside.
MIN_MPP, MAX_MPP = 0.08, 2.1
MAX_PIXEL_ASPECT = 1.1
# Above a double-width glass slide (75 x 50 mm), and above a whole ordinary one at 80x.
MAX_AREA_MM2 = 4_000
MAX_PIXELS = 200_000_000_000
HOW_TO_GIVE_MPP = "give it in micrometres with --mpp, or as `mpp` in project.toml"


def list_images(path: Path) -> list[str]:
    """A name for each scanned region of the file, in the order of `open_slide`'s `image`."""
    name, count = slide_name(path), len(_scans(path))
    return [name] if count == 1 else [f"{name}_region{n}" for n in range(1, count + 1)]


def open_slide(
    path: Path, *, image: int = 0, mpp: float | None = None, fallback_mpp: float | None = None
) -> Slide:
    """`mpp` overrides the file's pixel size; `fallback_mpp` serves if it has no plausible one."""
    scans = _scans(path)
    if not 0 <= image < len(scans):
        raise SlideError(f"{path}: has {len(scans)} scanned region(s), so no region {image + 1}")
    slide = Slide(path, image, scans[image], _pixel_size(path, scans[image], mpp, fallback_mpp))
    pixels = slide.width * slide.height
    if pixels > MAX_PIXELS or pixels * slide.mpp**2 / 1e6 > MAX_AREA_MM2:
        raise SlideError(
            f"{path}: {slide.width} x {slide.height} pixels of {slide.mpp:g} um is over the limit "
            f"of {MAX_PIXELS // 10**9} gigapixels or {MAX_AREA_MM2} mm2"
        )
    return slide


def _pixel_size(path: Path, scan: Scan, given: float | None, fallback: float | None) -> float:
    if given is None:
        fault = _fault(scan.mpp) if scan.mpp else "the file states no pixel size"
        if scan.mpp and not fault:
            return sum(scan.mpp) / 2
        if fallback is None:
            raise SlideError(f"{path}: {fault}; {HOW_TO_GIVE_MPP}")
        given = fallback
    if fault := _fault((given, given)):
        raise SlideError(f"{path}: {fault}; check --mpp, or `mpp` in project.toml")
    return given


def _fault(mpp: tuple[float, float]) -> str | None:
    if not all(MIN_MPP <= size <= MAX_MPP for size in mpp):
        return f"a pixel size of {mpp[0]:.4g} um is implausible (scans have {MIN_MPP} to {MAX_MPP})"
    if max(mpp) > MAX_PIXEL_ASPECT * min(mpp):
        return f"a pixel size of {mpp[0]:.4g} by {mpp[1]:.4g} um is implausible (not square)"
    return None


def _scans(path: Path) -> list[Scan]:
    try:
        return _read_scans(path)
    except (SlideError, ImportError):
        raise
    except Exception as error:  # a damaged header can make a parser raise anything
        if isinstance(error, OSError) and error.strerror:
            raise SlideError(f"{path}: cannot be read ({error.strerror})") from error
        raise SlideError(f"{path}: is damaged, truncated or not a slide ({error})") from error


def _read_scans(path: Path) -> list[Scan]:
    """Each reader is imported only for a file that needs it."""
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise SlideError(f"{path}: the file is empty")
    # An MRXS file is itself a JPEG: a preview of the slide whose pixels lie in a folder beside it.
    if start.startswith((b"\x89PNG", b"\xff\xd8")) and path.suffix.lower() != ".mrxs":
        from mdss.slides.picture_reader import picture_scan

        return [picture_scan(path, png=start == b"\x89PNG")]

    from openslide import OpenSlide

    from mdss.slides.openslide_reader import openslide_scan

    vendor = OpenSlide.detect_format(path)
    is_tiff = start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    if is_tiff and vendor in (None, "generic-tiff", "aperio", "leica"):
        return _tiff_scans(path, vendor) or [openslide_scan(path)]
    return [openslide_scan(path)]


def _tiff_scans(path: Path, vendor: str | None) -> list[Scan]:
    """Empty for a file that is better left to OpenSlide."""
    from tifffile import COMPRESSION, TiffFile

    from mdss.slides.tiff_reader import leica_scans, ome_scans, plain_scan

    with TiffFile(path) as tiff:
        if tiff.is_ome:
            if scans := ome_scans(path, tiff):
                return scans
            raise SlideError(f"{path}: holds only a label or an overview, and no scan")
        if tiff.pages.first.compression == COMPRESSION.APERIO_JP2000_YCBC:
            return []  # OpenSlide alone converts its colours as the scanner means them
        if vendor == "aperio" and any(0 in page.aspage().databytecounts for page in tiff.pages[1:]):
            return []  # some scanners leave out coarse tiles, which OpenSlide draws from finer ones
        scans = leica_scans(path, tiff) if vendor == "leica" else [plain_scan(path, tiff)]
    by_openslide = vendor is not None and len(scans) == 1
    return [replace(scan, opened_by_openslide=by_openslide) for scan in scans]
