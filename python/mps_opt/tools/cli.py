"""What the three tools share: their common flags, input, output and the way they fail."""

import argparse
import contextlib
import difflib
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from jaxlib.mlir import ir

from .. import __version__, settings
from ..compiler import load
from ..drafts import draft_folder
from ..errors import MpsOptError
from ..reading.reader import Buffer, read_file, read_stream

STANDARD_STREAM = "-"
SPLIT_MARKER = "// -----"
BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}


class ToolParser(argparse.ArgumentParser):
    """A parser with the input, `-o`, `--entry` and `--version`. Long flags take one dash or two."""

    def __init__(self, prog: str, description: str, **keywords: Any) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, **keywords)
        self.add_argument(
            "input", nargs="?", default=STANDARD_STREAM, help="the module (default: standard input)"
        )
        self.add_argument(
            "-o",
            dest="output",
            default=STANDARD_STREAM,
            metavar="FILE",
            help="where to write (default: standard output)",
        )
        self.add_argument("--entry", metavar="NAME", help="keep this function and what it calls")
        self.add_argument(
            "--allow-unregistered-dialect",
            action="store_true",
            help="accept ops of unknown dialects",
        )
        self.add_argument("--version", action="version", version=f"{prog} {__version__}")

    def respell(self, word: str) -> str | None:
        """A word of the command line as argparse should see it. None is a switch that is off."""
        flag, equals, value = word.partition("=")
        known = self._option_string_actions
        flag = next((f for f in (flag, f"-{flag}") if f in known), "-o" if flag == "--o" else flag)
        if flag in known:
            if known[flag].const is True and value in BOOLEANS:
                return flag if BOOLEANS[value] else None
            return flag + equals + value
        if re.fullmatch(r"--?[a-z][\w-]+", flag):
            nearest = difflib.get_close_matches(flag, known, 1, cutoff=0.7)
            self.error(
                f"there is no flag '{flag}'" + "".join(f"; did you mean '{n}'?" for n in nearest)
            )
        return word

    def error(self, message: str) -> NoReturn:
        self.exit(1, f"{self.prog}: error: {message} (see --help)\n")


def input_name(options: argparse.Namespace) -> str:
    return "<stdin>" if options.input == STANDARD_STREAM else options.input


def read_input(options: argparse.Namespace) -> Buffer:
    if options.input == STANDARD_STREAM:
        return read_stream(sys.stdin.buffer, input_name(options))
    return read_file(options.input)


def split(buffer: Buffer) -> list[Buffer]:
    """The parts of a file. Each begins with blank lines, so that it keeps its line numbers."""
    if not isinstance(buffer.content, str):
        return [buffer]
    parts, lines = [], 0
    for part in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}[ \t\r]*$", buffer.content):
        parts.append(Buffer(buffer.name, "\n" * lines + part))
        lines += part.count("\n")
    return parts


def load_input(options: argparse.Namespace, buffer: Buffer | None = None) -> ir.Module:
    """The verified module that the command line names, or the one in `buffer`."""
    return load(
        buffer or read_input(options),
        entry=options.entry,
        allow_unregistered=options.allow_unregistered_dialect,
    )


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Gives a draft with the same file name, which becomes `path` if the block ends well."""
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)  # A device or a pipe must be written to, not replaced.
        return
    try:
        with draft_folder(target.parent) as folder:
            draft = folder / target.name
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise MpsOptError(f"cannot write {path}: {error.strerror}") from None


def write_output(path: str, content: str | bytes) -> None:
    """Writes all of `content` or nothing. The path `-` is standard output."""
    data = content.encode() if isinstance(content, str) else content
    if path == STANDARD_STREAM:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    with replacing(path) as draft:
        draft.write_bytes(data)


def copying_output(file: IO[str]) -> contextlib.AbstractContextManager[object]:
    """What is printed in the block also goes to `file`."""
    streams = sys.stdout, file

    class Both(io.TextIOBase):
        def write(self, text: str) -> int:
            for stream in streams:
                stream.write(text)
                stream.flush()
            return len(text)

    return contextlib.redirect_stdout(Both())


def print_diagnostic(severity: str, message: str, location: str | None, file: str) -> None:
    """Prints `file:line:col: severity: message`. As in MLIR, 0:0 stands for the whole file."""
    print(f"{location or f'{file}:0:0'}: {severity}: {message}", file=sys.stderr)


def run_tool(
    parser: ToolParser,
    action: Callable[[argparse.Namespace], int | None],
    arguments: Sequence[str] | None = None,
) -> int:
    """Runs `action` on the parsed flags for an exit status. A failure is one diagnostic."""
    words = sys.argv[1:] if arguments is None else arguments
    options = parser.parse_args([word for word in map(parser.respell, words) if word is not None])
    try:
        return action(options) or 0
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if settings.tracebacks_wanted() and not isinstance(error, MpsOptError):
            raise
        print_diagnostic("error", *_explained(error), input_name(options))
    return 1


def _explained(error: Exception) -> tuple[str, str | None]:
    if isinstance(error, MpsOptError):
        return error.message, error.location
    if isinstance(error, OSError):
        return ": ".join(map(str, filter(None, [error.filename, error.strerror or error]))), None
    if isinstance(error, MemoryError):
        return "out of memory", None
    advice = "please report it; MPS_OPT_TRACEBACK=1 shows where it happened"
    return f"internal error, {type(error).__name__}: {error} ({advice})", None
