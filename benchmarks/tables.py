"""The tables that set us beside peers and targets. Each function yields rows, as {heading: text}."""

from statistics import geometric_mean

from benchmarks import suites
from benchmarks.verdicts import Race, accurate, finished, gap_text, ratio, verdict
from benchmarks.wording import MISSING, accuracy, duration, megabytes, number, time

MAIN = [f"{workload}/{strategy}" for workload, strategy in suites.MAIN_PEERS]


def label(name):
    return name.replace("/", ", ").replace("ovr", "OvR")


def cases(prefix):
    """The full name of each case under `prefix`, by the rest of its name."""
    names = (run.case for run in suites.beside_peers() if run.case.startswith(f"{prefix}/"))
    return {name.removeprefix(f"{prefix}/"): name for name in names}.items()


def machine(results):
    groups = {}
    for name, suite in results.suites.items():
        if name != "minimum":  # it holds no times
            facts = suite["machine"]
            versions = ", ".join(f"{library} {version}" for library, version in facts["versions"].items())
            hardware = f"{facts['processor']}; {facts['cores']} cores, {facts['memory_gb']} GB"
            groups.setdefault((hardware, facts["blas"], versions), []).append(name)
    for (hardware, blas, versions), names in groups.items():
        peers = {record["library"] for name in names for record in results.records(name) if "library" in record}
        yield {
            "suites": ", ".join(names),
            "machine": hardware,
            "BLAS kernel": blas,
            "versions": ", ".join([versions, *sorted(peers)]),
        }


def main(results):
    races = {name: Race.of(results, f"main/{name}") for name in MAIN}
    for name, race in races.items():
        yield {"fit": label(name), **race.columns(10)}
    if all(race.speedup for race in races.values()):
        mean = geometric_mean(race.speedup for race in races.values())
        counted = mean if all(accurate(results, race.ours) for race in races.values()) else 0
        yield {"fit": "**geometric mean**", "speed-up": f"**{mean:.1f}x**", "target": f"20x: {verdict(counted, 20)}"}


def details(results):
    for name in MAIN:
        ours = results.get(f"main/{name}")
        default = results.get(f"main/{name}", "default")
        bound = 2 * ours["data_bytes"] + 10 * ours["weight_bytes"] + 500e6 if finished(ours) else None
        yield {
            "fit": label(name),
            "objective": number(ours.get("objective"), "{:,.1f}"),
            "passes": number(ours.get("passes")),
            "accuracy": accuracy(ours),
            "peak memory": megabytes(ours.get("peak_bytes")),
            "its bound": f"{megabytes(bound)}: {verdict(ours.get('peak_bytes'), most=bound)}" if bound else MISSING,
            "peer's default": time(default),
            "its gap": gap_text(results, default),
        }


def parallel(results):
    def row(what, record, value, form, **limit):
        target = next(f"at {word} {form.format(bound)}" for word, bound in limit.items())
        outcome = verdict(value, **limit) if not value or accurate(results, record) else "**missed**: not converged"
        figures = {"time": time(record), "gap": gap_text(results, record), "measured": number(value, form)}
        return {"what": what, **figures, "target": f"{target}: {outcome}"}

    record = results.get("parallel/pass")
    rates = [record.get(rate, 0) / 1e9 for rate in ["pass_rate", "product_rate"]]
    what = "dense pass ({:.0f} GFLOP/s) against a matrix product ({:.0f})".format(*rates)
    yield row(what, record, rates[0] / rates[1] if rates[1] else None, "{:.0%}", least=0.75)
    for name, case in cases("parallel/one-core"):
        record = results.get(case)
        speedup = ratio(record, results.get(f"parallel/two-cores/{name}"))
        yield row(f"one core's time against two's: {label(name)}", record, speedup, "{:.2f}x", least=1.8)
    for name, case in cases("parallel/workers"):
        record = results.get(case)
        if name.endswith("tfidf/softmax"):
            speedup = Race.of(results, case, f"main/{name}").speedup
            yield row(f"peer's time against two processes': {label(name)}", record, speedup, "{:.1f}x", least=5)
        else:
            cost = ratio(record, results.get(f"parallel/two-cores/{name}"))
            most = 1.5 if name.endswith("ovr") else 2
            yield row(f"two processes' time against two threads': {label(name)}", record, cost, "{:.2f}x", most=most)


def distributed_peers(results):
    for name, case in cases("parallel/per-class"):
        yield {"fit": f"a task per class: {label(name)}", **Race.of(results, case, f"main/{name}").columns(2)}
    for name, case in cases("parallel/workers/omniglot-pca"):
        yield {"fit": f"two processes: omniglot-pca, {label(name)}", **Race.of(results, case).columns(20)}


def hierarchy(results):
    for name, case in cases("strategies/hierarchy"):
        race = Race.of(results, case)
        flat = results.get(f"parallel/two-cores/{name}/softmax")
        yield {"workload": name, "model": "hierarchy", "time": time(race.ours), "accuracy": accuracy(race.ours)}
        for model, record, target in [("flat softmax", flat, 2), ("HiClass", race.peer, 10)]:
            other = Race(results, race.ours, record if "seconds" in record else {}).columns(target)
            figures = {"time": time(record), "accuracy": accuracy(record)}
            yield {"model": model, **figures, "hierarchy's speed-up": other["speed-up"], "target": other["target"]}


def abstention(results):
    for name, case in cases("strategies/hierarchy"):
        for point in results.get(case).get("abstention", []):
            yield {
                "workload": name,
                "`min_confidence`": str(point["confidence"]),
                "rows answered": f"{point['coverage']:.1%}",
                "answers on the true path": accuracy(point),
                "mean depth": f"{point['depth']:.1f}",
            }


def margins(results):
    for name, case in cases("strategies/margin"):
        yield {"fit": label(name), **Race.of(results, case).columns(5 if "squared" in name else None)}


def negatives(results):
    for name, case in cases("strategies/negatives"):
        workload, negative_ratio = name.split("/")
        record = results.get(case)
        full = results.get(f"parallel/two-cores/{workload}/ovr")
        yield {
            "workload": workload,
            "`negative_ratio`": negative_ratio,
            "time": time(record),
            "speed-up on all negatives": number(ratio(full, record), "{:.1f}x"),
            "accuracy": accuracy(record),
            "with all negatives": accuracy(full),
        }


def l1(results):
    for name, case in cases("sparsity/l1"):
        race = Race.of(results, case)
        weights = number(race.ours.get("nonzeros"))
        yield {"fit": label(name), "non-zero weights": weights, **race.columns(5 if name.endswith("ovr") else 20)}


def path(results):
    ours = results.get("sparsity/path")
    fits = [("`RegularizationPathCV`", ours, None)]
    fits += [
        (f"`LogisticRegressionCV`, {words}", results.get("sparsity/path", side), target)
        for words, side, target in [("`tol=1e-6`", "peer", 15), ("default `tol`", "default", 15)]
    ]
    for name, record, target in fits:
        row = {"search": name, "time": time(record), "chosen C": number(record.get("C"), "{:g}")}
        row |= {"objective": number(record.get("objective"), "{:,.2f}"), "accuracy": accuracy(record)}
        if target:
            columns = Race(results, ours, record).columns(target)
            yield row | {"our speed-up": columns["speed-up"], "target": columns["target"]}
        else:
            cold_fits = ours["seconds"] / ours["cold_seconds"] if finished(ours) else None
            words = f"{number(cold_fits, '{:.1f}')} cold fits, at most 12: {verdict(cold_fits, most=12)}"
            yield row | {"our speed-up": "", "target": words}


def prune(results):
    def row(workload, threshold, record):
        sizes = {"weights kept": number(record.get("nonzeros")), "size": megabytes(record.get("weight_bytes"))}
        costs = {"time": time(record), "peak memory": megabytes(record.get("peak_bytes"))}
        return {"workload": workload, "`prune`": threshold, **sizes, "accuracy": accuracy(record), **costs}

    for threshold, case in [("0", "parallel/two-cores/wordnet-tfidf/ovr"), *cases("sparsity/prune")]:
        yield row("wordnet-tfidf", threshold, results.get(case))
    wide = results.get("sparsity/wide")
    target = f"4 GB: {verdict(wide.get('peak_bytes'), most=4e9)}"
    yield row("generated words: K = 10,000, p = 1,000,000", "0.1", wide) | {"target": target}


def untuned(results):
    for name, workload, strategy, _ in suites.UNTUNED:
        race = Race.of(results, f"everything/untuned/{name}/{strategy}")
        target = 8 if race.peer.get("seconds", 0) > 10 else None
        yield {"input": f"{name}, {label(strategy)}", "workload": workload, **race.columns(target)}


def few_classes(results):
    for name, case in cases("everything/few-classes"):
        yield {"workload": name, **Race.of(results, case).columns(1)}


def operations(results):
    targets = {"predict": 2, "predict_top_k": 5, "one row": 1}
    for name, case in cases("everything/operation"):
        race = Race.of(results, case)
        columns = race.columns(targets.get(name))
        extra = race.ours["added_bytes"] - race.ours.get("output_bytes", 0) if finished(race.ours) else None
        limit = f" (300 MB: {verdict(extra, most=300e6)})" if name.startswith("predict") else ""
        yield {
            "operation": name,
            "workload": race.ours.get("run", {}).get("workload", MISSING),
            "ours": columns["ours"],
            "baseline": columns["its time"],
            "speed-up": columns["speed-up"],
            "target": columns["target"],
            "memory beyond input and output": megabytes(extra and max(extra, 0)) + limit,
        }


def start_up(results):
    first, later = (results.get(f"everything/start-up/{name}").get("seconds") for name in ["first", "later"])
    compiling = first - later if first and later else None
    for what, seconds, most in [
        ("compiling, in the first fit after installing", compiling, 15),
        ("from a new process to a fitted Iris", later, 2),
    ]:
        yield {"what": what, "time": duration(seconds), "target": f"{most} s: {verdict(seconds, most=most)}"}
