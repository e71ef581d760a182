"""The page, which is plain files of this package. At /docs it opens on its view of the OpenAPI file."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from framewire.server.http.errors import not_found
from framewire.server.http.ranges import RangedFile

router = APIRouter(include_in_schema=False)
_FOLDER = Path(__file__).parent
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _TYPES}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
}


@router.get("/")
@router.get("/docs")
async def page() -> FileResponse:
    return await page_file("index.html")


@router.get("/page/{name}")
async def page_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise not_found("file", name)
    return RangedFile(_FILES[name], headers=_HEADERS, media_type=_TYPES[_FILES[name].suffix])
