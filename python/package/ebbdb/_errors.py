"""The package's exceptions. A wrong argument raises Python's own TypeError, ValueError or OverflowError."""


class Error(Exception):
    """The store cannot do what was asked. The message names the cause, and `code` is MongoDB's code for it."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class UnconfirmedError(Error):
    """The process that owned the store died under a write. The write was made in full or not at all."""


class NotPlainError(TypeError):
    """A value would not come back as it went in, so it needs a serializer."""


class TooLargeError(ValueError):
    """An entry would take more than 16 MiB, or more than the size limit."""
