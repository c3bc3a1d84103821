"""plot_run.py REPORT PICTURE: draws a run's loss, its gradient norms, and the spread of its first parameter."""

import sys

import matplotlib.pyplot as plt
import xarray


def plot(report: str, picture: str) -> None:
    plt.rcParams["text.parse_math"] = False
    tree = xarray.open_datatree(report)
    figure, (losses, norms, weights) = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")

    for table in ("main", "validation"):
        if table in tree and "loss" in tree[table]:
            losses.plot(tree[table]["iteration"], tree[table]["loss"], label=table)
    losses.set(title="loss", xlabel="iteration")
    losses.legend()

    if "parameters" in tree:
        l2 = tree["parameters/grad/l2"]
        norms.semilogy(l2.iteration, l2, label=list(l2.parameter.values))
        norms.yaxis.set_major_formatter("{x:g}")
        norms.yaxis.set_minor_formatter("")
        norms.set(title="gradient norms", xlabel="iteration")
        norms.legend(ncols=2, fontsize="small")

        fan = tree["parameters/data/percentiles"].isel(parameter=0).sortby("percentile")
        for depth in range(fan.sizes["percentile"] // 2):
            weights.fill_between(fan.iteration, fan[:, depth], fan[:, -1 - depth], color="C0", alpha=0.25, linewidth=0)
        weights.set(title=f"percentiles of {fan.parameter.item()}", xlabel="iteration")

    figure.savefig(picture)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    plot(sys.argv[1], sys.argv[2])
