"""The contrast's tables and figure."""

from benchmarks.contrast import EXACT, NEWTON_CG, PACKED, PER_CLASS, STRATEGIES, TREE
from benchmarks.verdicts import exponent, finished
from benchmarks.wording import MISSING, duration, megabytes, number

# Below this many classes the fixed cost of a round hides how the work grows.
FIT_FROM = 100


def series(results, strategy):
    """A strategy's records, by the number of classes."""
    found = [record for record in results.records("contrast") if record["run"]["case"].endswith(strategy)]
    return dict(sorted((int(record["run"]["case"].split("/")[1]), record) for record in found))


def is_partial(record):
    return "max_iter" in record["run"]["options"]


def measured(results, strategy, figure, least=0):
    """Class counts, and a figure of the finished fit at each."""
    fits = {k: record for k, record in series(results, strategy).items() if k >= least and finished(record)}
    return list(fits), [figure(record) for record in fits.values()]


def seconds(record):
    return record["seconds"]


def per_pass(phase):
    return lambda record: record["phases"].get(phase, 0) / record["passes"]


def per_solve(record):
    return record["phases"]["solve"] / record["iterations"]


def per_round(record):
    return record["bytes_moved"] / record["rounds"]


def exponents(results):
    for strategy, what, figure, least, theory in [
        (PER_CLASS, "time", seconds, FIT_FROM, "1"),
        (PACKED, "time", seconds, FIT_FROM, "1"),
        (NEWTON_CG, "time", seconds, FIT_FROM, "1"),
        (TREE, "time", seconds, FIT_FROM, "under 1"),
        (EXACT, "time of a Hessian", per_pass("hessian"), 0, "2"),
        (EXACT, "time of a solve", per_solve, 0, "3"),
        (NEWTON_CG, "bytes per round", per_round, FIT_FROM, "1"),
    ]:
        sizes, values = measured(results, strategy, figure, least)
        show = megabytes if figure is per_round else duration
        yield {
            "strategy": strategy,
            "quantity": what,
            "from K": f"{sizes[0]:,}: {show(values[0])}" if sizes else MISSING,
            "to K": f"{sizes[-1]:,}: {show(values[-1])}" if sizes else MISSING,
            "fitted exponent": number(exponent(sizes, values), "{:.2f}"),
            "theory": theory,
        }


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.9), layout="constrained")
    times, newton, moved = figure.subplots(1, 3)
    colours = dict(zip(STRATEGIES, ["#56B4E9", "#0072B2", "#E69F00", "#D55E00", "#009E73"], strict=True))
    for strategy, colour in colours.items():
        for axes, value in [(times, seconds), (moved, lambda record: record["bytes_moved"] / 1e6)]:
            points = measured(results, strategy, lambda r, value=value: float("nan") if is_partial(r) else value(r))
            axes.plot(*points, "o-", color=colour, label=strategy)
    for name, value, style in [("Hessian", per_pass("hessian"), "o-"), ("solve", per_solve, "s--")]:
        points = measured(results, EXACT, value)
        slope = number(exponent(*points), "{:.1f}")
        newton.plot(*points, style, color=colours[EXACT], label=f"{name}: exponent {slope}")
    refused = [k for k, record in series(results, EXACT).items() if "refused" in record]
    if refused:
        newton.axvline(refused[0], color="grey", linestyle=":", label=f"refuses at K = {refused[0]:,}")
    newton.legend(loc="lower right", framealpha=1, edgecolor="white")
    titles = {times: "Seconds to fit", newton: "Exact Newton: seconds per iteration", moved: "Megabytes moved in a fit"}
    for axes, title in titles.items():
        axes.set(xscale="log", yscale="log", xlabel="classes, K", title=title, xlim=(8, 4000))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.legend(handles=times.lines, loc="outside lower center", ncols=len(colours), frameon=False)
    figure.savefig(path, dpi=130)
