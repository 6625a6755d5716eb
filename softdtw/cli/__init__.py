"""The `softdtw` command.

A verb is a row of `arguments.VERBS` and a function of the same name in `verbs`. If it needs only
some of the series, or has demands on them, it also has a row in `loading._SELECTIONS`.

Imports wait until they are needed: pandas until a table is read, and torch until the arguments
and the files have been checked.
"""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from softdtw.cli.arguments import VERBS, parse


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may be in any script
    try:
        _run(parse(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (ValueError, MemoryError) as error:
        return _fail(str(error) or "out of memory")
    return 0


def _run(options: Any) -> None:
    from softdtw.cli import loading, saving

    saving.check_targets(options)
    datasets = loading.load(options)
    # With the result on standard output, all else goes aside so that the result can be piped.
    piped = options.output is None and VERBS[options.verb].prints_table(datasets)
    report = sys.stderr if piped else sys.stdout
    with _killed_by_interrupt():
        from softdtw.cli import verbs
        from softdtw.cli.workload import Workload

        work = Workload(options, datasets)
        for path, dataset in zip(options.files, datasets, strict=True):
            print(f"{path}: {dataset.summary}", file=report, flush=True)
        outcome = getattr(verbs, options.verb)(work)
    print(outcome.summary, file=report)
    if piped:
        sys.stdout.write(saving.as_text(outcome.tables["output"], ","))
    saving.save(options, outcome)


@contextmanager
def _killed_by_interrupt() -> Iterator[None]:
    """Python sees no Ctrl-C while a kernel compiles, and there is nothing to clean up yet."""
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _fail(cause: object) -> int:
    print("softdtw:", *str(cause).splitlines(), file=sys.stderr)
    return 1
