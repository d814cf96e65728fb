"""JSON in and out of the control API."""

from aiohttp import web
from pydantic import BaseModel, ValidationError

from stormproxy.config.documents import explain, trail_of
from stormproxy.core.errors import UserError
from stormproxy.wire.json_values import parse, serialise


async def read_body[T: BaseModel](request: web.Request, model: type[T]) -> T:
    if not isinstance(body := parse(await request.read()), dict):
        raise UserError("the body should be a JSON object.")
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise UserError("\n".join(trail_of(place) + message for place, message in explain(error))) from None


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(status=status, body=serialise(value), content_type="application/json")
