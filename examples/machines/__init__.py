"""Plain JAX programs that are sharded over several machines. docs/machines.md starts them."""
