"""Reading data as training does, without decoding or training."""

from netloupe.data.readers import read
from netloupe.data.request import Format, Request, Roles, as_source


def reading(task, data, input=(), target=(), group=(), time=(), **format):
    named = ((own,) if isinstance(own, str) else tuple(own) for own in (input, target, group, time))
    return read(as_source(data), Request(task, Roles(*named), Format(**format)))


def pairs(task, data, *columns, **options):
    return [example[:2] for example in reading(task, data, *columns, **options).examples]


def unlabelled(task, data, modality="text", input=(), target=()):
    """The inputs that a run finds, which was trained on these columns."""
    request = Request(task, modality=modality, trained=Roles(input, target), labelled=False)
    return [example.input for example in read(as_source(data), request).examples]


def roles(found):
    return {column["name"]: column["role"] for column in found.columns}
