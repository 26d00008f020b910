"""A lesson on pooling, with the model's own feature maps."""

from netloupe.explorer.view import CONVOLUTIONAL, Prefetch, View
from netloupe.explorer.views.convolution import lesson
from netloupe.explorer.views.maps import SAVED_MAPS, maps, network, reads_pictures

SAVED = Prefetch(lesson), *SAVED_MAPS
VIEW = View("Pooling", CONVOLUTIONAL, reads_pictures, [lesson, network, maps], SAVED)
