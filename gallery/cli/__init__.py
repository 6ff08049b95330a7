"""The ``bayes-gallery`` command.

Only the standard library is imported until a subcommand has real work to do, because PyMC takes
seconds to load.
"""

import os
import sys
from collections.abc import Sequence

from gallery.cli.errors import BAD_INPUT, OUR_BUG, BadInput, own_up
from gallery.cli.parser import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    # Figures go to files, and a user's plt.show() must not wait for a window to be closed.
    os.environ["MPLBACKEND"] = "Agg"
    # A category's name must not crash the output on a console that lacks its letters.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        words = sys.argv[1:] if argv is None else list(argv)
        options = parse(words)
        options.words = words
        return options.command(options)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (BadInput, OSError) as error:
        name = getattr(error, "filename", None)
        message = f"{name}: {error.strerror}" if name and isinstance(error, OSError) else error
        print(f"bayes-gallery: error: {message}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("\nbayes-gallery: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        print(f"bayes-gallery: {own_up(error)}", file=sys.stderr)
        return OUR_BUG  # Python's own status of 1 would read as "disagree"
