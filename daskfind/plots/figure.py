"""The figure that every plot starts from."""

from io import BytesIO

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    """Shows in a notebook also where pyplot was never used."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()
