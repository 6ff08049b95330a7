"""The lessons, a folder for each lecture, and the command in `cli`."""
