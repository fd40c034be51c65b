"""What source that runs without mps-opt must arrange for itself on its target."""

from ..targets.records import Target

ON_CPU = "_on_cpu"
ON_CPU_HELPER = f'''
def {ON_CPU}(function):
    """This code was made for the CPU. A GPU may refuse or mishandle it."""

    @functools.wraps(function)
    def call(*args, **kwargs):
        with mx.stream(mx.cpu):
            return function(*args, **kwargs)

    return call
'''

_NO_THRASHING_CHECK = """\
# MLX would raise once the process has used a few hundred different graphs.
mx.config.update("MLX_ENABLE_CACHE_THRASHING_CHECK", 0)"""

_WIRED = """\
# macOS would page the weights out between calls.
if mx.metal.is_available():
    mx.set_wired_limit(mx.device_info(mx.gpu)["max_recommended_working_set_size"])"""


def preamble(target: Target, weight_bytes: int) -> list[str]:
    """Paragraphs of statements, to run before anything else."""
    wanted = {
        _NO_THRASHING_CHECK: target.checks_cache_thrashing,
        _WIRED: target.wires(weight_bytes),
    }
    return [text for text, is_wanted in wanted.items() if is_wanted]
