"""The pages' style sheets, script and icon."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from rowleak.errors import NotFoundError

HERE = Path(__file__).parent
# The types are stated, because a system's own table can name one that browsers refuse to run.
ASSETS = {
    "report.css": (HERE.parent / "report", "text/css"),
    "web.css": (HERE / "static", "text/css"),
    "web.js": (HERE / "static", "text/javascript"),
    "icon.svg": (HERE / "static", "image/svg+xml"),
}

router = APIRouter()


@router.get("/static/{asset}")
async def get_asset(asset: str) -> FileResponse:
    """One of these files, to anyone."""
    if asset not in ASSETS:
        raise NotFoundError("There is no file at this address.")
    folder, media_type = ASSETS[asset]
    return FileResponse(folder / asset, media_type=media_type)
