"""Self-contained HTML pages from the templates beside this module."""

import base64
import io
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from mdss.files import write_text

TEMPLATES = Environment(
    loader=PackageLoader("mdss.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: object) -> None:
    write_text(path, TEMPLATES.get_template(template).render(**values))


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def picture_uri(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.convert("RGB").save(encoded, "JPEG", quality=85)
    return data_uri(encoded.getvalue(), "image/jpeg")
