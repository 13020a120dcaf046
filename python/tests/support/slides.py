"""Images, and slide files in the layouts that scanners write."""

import numpy as np
import tifffile

GLASS = (243, 243, 243)
STROMA = (226, 150, 196)
NUCLEUS = (84, 52, 140)


def noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def tissue(width, height, mpp=0.5, seed=0):
    """Grainy pink with round purple nuclei, one in each square of 16 um."""
    random = np.random.default_rng(seed)
    pitch = round(16 / mpp)
    y, x = np.ogrid[:height, :width]
    centres = random.uniform(0.25, 0.75, (2, height // pitch + 1, width // pitch + 1)) * pitch
    down, across = centres[:, y // pitch, x // pitch]
    nuclei = np.hypot(y % pitch - down, x % pitch - across) < 3.5 / mpp
    grain = random.integers(-12, 13, (height, width, 1))
    return (np.where(nuclei[..., None], NUCLEUS, STROMA) + grain).astype(np.uint8)


def on_glass(rgb, margin, glass=GLASS):
    framed = np.full((rgb.shape[0] + 2 * margin, rgb.shape[1] + 2 * margin, 3), glass, np.uint8)
    framed[margin:-margin, margin:-margin] = rgb
    return framed


def reduced(rgb, factor):
    height, width = rgb.shape[0] // factor, rgb.shape[1] // factor
    blocks = rgb[: height * factor, : width * factor].reshape(height, factor, width, factor, 3)
    return blocks.mean(axis=(1, 3)).round().astype(np.uint8)


def write_tiff(path, pixels, mpp=0.5, **options):
    if mpp:
        options |= {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "centimeter"}
    tifffile.imwrite(path, pixels, **{"photometric": "rgb", **options})
    return path


def write_svs(path, rgb, mpp=0.5, factors=(4,), compression="jpeg", label=None):
    title = "Aperio Image Library v12\n"
    stated = f"|MPP = {mpp}" if mpp else ""
    with tifffile.TiffWriter(path) as tiff:
        common = {"photometric": "rgb", "metadata": None, "compression": compression}
        for factor in (1, *factors):
            text = f"{title}{rgb.shape[1]}x{rgb.shape[0]}{stated}"
            tiff.write(reduced(rgb, factor), tile=(240, 240), description=text, **common)
        if label is not None:
            tiff.write(label, description=f"{title}label", subfiletype=1, **common)
    return path


def write_scn(path, regions, compression="zlib"):
    """A Leica SCN400 file: a macro image, then each (rgb, mpp, (x, y) in um) with two levels."""
    glass_nm = 4_000_000
    images = [([np.zeros((64, 64, 3), np.uint8)], (glass_nm, glass_nm), (0, 0))]
    for rgb, mpp, corner in regions:
        size = [round(side * mpp * 1000) for side in rgb.shape[1::-1]]
        images.append(([rgb, reduced(rgb, 4)], size, [um * 1000 for um in corner]))
    pages, xml = [], ""
    for levels, (width, height), (x, y) in images:
        sizes = [f'sizeX="{level.shape[1]}" sizeY="{level.shape[0]}"' for level in levels]
        dimensions = (
            f'<dimension {s} r="{r}" ifd="{len(pages) + r}"/>' for r, s in enumerate(sizes)
        )
        xml += (
            "<image><creationDate>2020-01-01T00:00:00Z</creationDate>"
            '<device model="Leica SCN400;Leica SCN" version="1"/>'
            f"<pixels {sizes[0]}>{''.join(dimensions)}</pixels>"
            f'<view sizeX="{width}" sizeY="{height}" offsetX="{x}" offsetY="{y}"/><scanSettings>'
            f"<objectiveSettings><objective>{len(pages)}</objective></objectiveSettings>"
            "<illuminationSettings><numericalAperture>0.4</numericalAperture>"
            "<illuminationSource>brightfield</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )
        pages += levels
    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{glass_nm}" sizeY="{glass_nm}">{xml}</collection></scn>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for page in pages:
            tiff.write(
                page,
                photometric="rgb",
                tile=(128, 128),
                compression=compression,
                description=description if page is pages[0] else None,
                metadata=None,
            )
    return path


def corrupt_tiles(path, tiles, page=0, keep=0.0):
    """Overwrite each of these tiles with zeros, but for the share `keep` at its start."""
    with tifffile.TiffFile(path) as tiff:
        offsets, sizes = tiff.pages[page].dataoffsets, tiff.pages[page].databytecounts
    with path.open("r+b") as file:
        for tile in tiles:
            kept = int(sizes[tile] * keep)
            file.seek(offsets[tile] + kept)
            file.write(bytes(sizes[tile] - kept))
