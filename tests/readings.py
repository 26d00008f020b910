"""Reading data as training does, without decoding or training."""

from netloupe.data.request import Format, Request, Roles, as_source
from netloupe.recipes.registry import reader_for
from netloupe.training.clock import Clock
from netloupe.training.display import Display
from netloupe.training.prepare import Given, prepare


def read(source, request):
    return reader_for(request.task, source).read(source, request)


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


def sides(task, data, group=(), **settings):
    """The decoded training and validation examples."""
    request = Request(task, Roles(group=(group,) if group else ()))
    found = prepare(
        request, as_source(data), None, settings, Given(), Clock(0), Display(quiet=True)
    )
    return found.train, found.valid
