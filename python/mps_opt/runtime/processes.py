"""The one `World` of this process, which keeps the collectives of all programs in order."""

import functools

from ..emitter.world import World

world = functools.cache(World)
