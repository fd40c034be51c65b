"""Whether JAX is tracing for MLX."""

import jax

# Part of the key of JAX's own caches, so that what is traced for MLX is not reused for XLA.
tracing_for_mlx = jax.make_user_context(False)
