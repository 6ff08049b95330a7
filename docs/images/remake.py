"""Redraw the README's pictures from the lessons' figures. Run `make docs` first."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from gallery.catalogue import lessons

HERE = Path(__file__).parent
BUILT = HERE.parent / "lessons"


def save_small(picture: Image.Image, name: str) -> None:
    """Save a picture with 256 colours, which keeps the repository small."""
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        HERE / name, optimize=True
    )


def montage() -> Image.Image:
    """Lay out one figure from each lesson."""
    figure, axes = plt.subplots(6, 5, figsize=(15, 10.5), dpi=110, layout="constrained")
    for axis in axes.flat:
        axis.set_axis_off()
    for axis, lesson in zip(axes.flat, lessons(), strict=False):
        folder = BUILT / lesson.path.parent.name / "images" / "thumb"
        thumbnail = Image.open(folder / f"sphx_glr_{lesson.path.stem}_thumb.png")
        axis.imshow(thumbnail.crop(thumbnail.getbbox()))
        axis.set_anchor("N")
        axis.set_title(lesson.name, fontweight="bold", size=11)
    figure.get_layout_engine().set(wspace=0.06, hspace=0.04, h_pad=0.08)
    figure.canvas.draw()
    return Image.fromarray(np.asarray(figure.canvas.buffer_rgba()))


if __name__ == "__main__":
    plt.switch_backend("agg")
    posterior = BUILT / "distributions" / "images" / "sphx_glr_beta_binomial_002.png"
    save_small(Image.open(posterior), "beta-binomial.png")
    save_small(montage(), "gallery.png")
