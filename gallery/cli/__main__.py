"""``python -m gallery.cli``, for where the ``bayes-gallery`` script is not on the PATH."""

from gallery.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
