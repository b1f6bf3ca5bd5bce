"""The images of cases."""

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

from evalstack.services.browsing.stored_items import stored_image
from evalstack.web.dependencies import TheStore

router = APIRouter()


@router.get("/images/{name}")
def image(store: TheStore, name: str) -> Response:
    if (found := stored_image(store, name)) is None:
        raise HTTPException(404)
    return Response(found.content, media_type=found.media_type)
