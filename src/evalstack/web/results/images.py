"""The images of cases."""

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

from evalstack.core.images import ImageName
from evalstack.registry.images import StoredImages
from evalstack.web.dependencies import TheStore

router = APIRouter()


@router.get("/images/{name}")
def image(store: TheStore, name: str) -> Response:
    if not (parsed := ImageName.parse(name)) or (content := StoredImages(store).content_of(name)) is None:
        raise HTTPException(404)
    return Response(content, media_type=parsed.media_type)
