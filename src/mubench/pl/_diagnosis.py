"""Show a diagnosis."""

import numpy as np
from matplotlib.axes import Axes
from mudata import MuData

from mubench._access.store import read_record
from mubench.methods._diagnosis import CHECKS, VERDICTS
from mubench.pl._style import get_axes

_ZONE_COLORS = ("#f3c3ab", "#faeab5", "#b5d9ee")


def diagnosis(mdata: MuData, *, key: str = "diagnosis", ax: Axes | None = None) -> Axes:
    """Show each score of :func:`mubench.tl.diagnose` against its limits. The worst one decides the verdict.

    Parameters
    ----------
    mdata
        With a stored diagnosis.
    key
        Its key in `uns`.
    ax
        The axes to draw in.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.diagnose(mdata)
    >>> mb.pl.diagnosis(mdata).get_title()
    'Verdict: good'
    """
    result = read_record(mdata.uns, key, "mb.tl.diagnose")
    checks = {name: check for name, check in CHECKS.items() if name in result}
    errors = result.get("standard_error", {})
    sampled = f" ({result['n_sampled']:,} sampled cells)" if "n_sampled" in result else ""
    ax = get_axes(ax, (6, 0.8 + 0.6 * len(checks)))
    for row, (name, check) in enumerate(checks.items()):
        ax.barh(row, [1, 1, 1], 0.36, [0, 1, 2], color=_ZONE_COLORS)
        # Each zone is equally wide, so that scores in different units share the axis.
        place = float(np.interp(result[name], [0, *check.limits, check.top], [0.03, 1, 2, 2.97]))
        ax.plot(place, row, "o", color="black")
        error = f" ± {errors[name]:.3f}" if name in errors else ""
        ax.text(place, row - 0.22, f"{result[name]:z.2f}{error}", ha="center", va="bottom", weight="bold")
        for edge, limit in enumerate(check.limits, start=1):
            ax.text(edge, row + 0.21, f"{limit:g}", ha="center", va="top", size="x-small", color="0.35")
    ax.set_yticks(range(len(checks)), [check.title for check in checks.values()])
    ax.set_xticks([0.5, 1.5, 2.5], VERDICTS)
    ax.set(xlim=(0, 3), ylim=(len(checks) - 0.5, -0.6), title=f"Verdict: {result['verdict']}{sampled}")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax
