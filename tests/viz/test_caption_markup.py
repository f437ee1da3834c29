"""A caption is drawn as text, whatever signs it has."""

from helpers import noise_picture

from memeutils.data import Meme
from memeutils.viz import gallery
from memeutils.viz.style import as_png, use_style


def test_a_caption_of_markup_and_maths_is_drawn_as_it_is(tmp_path):
    use_style()
    figure = gallery.memes([Meme("a", noise_picture(tmp_path / "a.png", 0), caption := r"=$\x$ <b>", ("$^$",))], True)
    assert as_png(figure) and figure.axes[0].get_xlabel() == caption
