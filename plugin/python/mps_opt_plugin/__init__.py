"""The `mlx` platform of JAX. JAX finds this package through its entry point; nobody imports it."""

PLATFORM = "mlx"


def initialize() -> None:
    """Called by JAX in every process, so it loads neither MLX nor the compiler."""
    from . import dlpack, lowerings, platform

    platform.register()
    lowerings.register()
    dlpack.register()
