"""The errors that mps-opt raises on purpose."""


class MpsOptError(Exception):
    """The base of every error that mps-opt reports. `location` reads `file:line:col`."""

    def __init__(self, message: str, location: str | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class InvalidModuleError(MpsOptError):
    """The input is not a well-formed module."""


class UnsupportedError(MpsOptError):
    """The module is valid, but it cannot be computed correctly with MLX."""


class NotAStaticTensorError(UnsupportedError):
    """A token, a tuple, a dynamic shape or a quantized type, where a plain tensor is needed."""


class OutOfMemoryError(MpsOptError, MemoryError):
    """A call would allocate more than the machine has."""


class ArgumentError(MpsOptError, TypeError, ValueError):
    """A compiled program was given the wrong number of arrays, or one of the wrong type."""


class DonatedError(ArgumentError, RuntimeError):
    """An array was used after a call that it was donated to."""
