"""The tables that set us beside peers. Each function yields rows, as {heading: text}."""

from statistics import geometric_mean

from benchmarks import suites, workloads
from benchmarks.verdicts import Race, ratio, verdict
from benchmarks.wording import accuracy, number, time

MAIN = [f"{workload}/{strategy}" for workload, strategy in suites.MAIN_PEERS]


def label(name):
    return name.replace("/", ", ").replace("ovr", "OvR")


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
        yield {"machine": hardware, "BLAS kernel": blas, "versions": ", ".join([versions, *sorted(peers)])}


def mean_speedup(results):
    speedups = [Race.of(results, f"main/{name}").speedup for name in MAIN]
    return geometric_mean(speedups) if all(speedups) else None


def main(results):
    for name in MAIN:
        yield {"fit": label(name), **Race.of(results, f"main/{name}").columns()}
    yield {"fit": "**geometric mean**", "speed-up": number(mean_speedup(results), "**{:.1f}x**")}


def other(results):
    for name, case in suites.OTHERS.items():
        shape = " × ".join(f"{size:,}" for size in workloads.shape(case.workload))
        columns = Race.of(results, f"other/{name}").columns()
        yield {"fit": name, "data": shape or case.workload, **columns}


def alone(results):
    for name, (workload, _) in suites.ALONE.items():
        record = results.get(f"other/{name}")
        figures = {"objective": number(record.get("objective"), "{:,.0f}"), "accuracy": accuracy(record)}
        yield {"fit": name, "data": workload, "time": time(record), **figures}


def parallel(results):
    for name in MAIN:
        yield {
            "fit": label(name),
            "one core": time(results.get(f"parallel/one-core/{name}")),
            "two threads": time(results.get(f"main/{name}")),
            "two processes": time(results.get(f"parallel/workers/{name}")),
        }


def targets(results):
    """Shown by `python -m benchmarks targets`."""

    def row(what, value, target, outcome):
        return {"what": what, "measured": number(value, "{:.2f}"), "target": f"{target}: {outcome}"}

    mean = mean_speedup(results)
    yield row("speed-up, geometric mean", mean, 30, verdict(mean, least=30))
    wanted = {f"main/{name}": 15 for name in MAIN}
    wanted |= {f"other/{name}": case.target for name, case in suites.OTHERS.items() if case.target}
    for case, target in wanted.items():
        race = Race.of(results, case)
        yield row(f"speed-up: {case}", race.speedup, target, race.verdict(target))
    vectors, both = (results.get(f"other/{name}").get("seconds") for name in list(suites.ALONE)[:2])
    words = results.get("main/wordnet-tfidf/softmax").get("seconds")
    cost = both / (words + vectors) if both and words and vectors else None
    yield row("words and vectors together, over the two apart", cost, "at most 1.5", verdict(cost, most=1.5))
    seconds = results.get("other/one row").get("one_row_seconds")
    yield row("milliseconds for one row", seconds and 1000 * seconds, "at most 0.3", verdict(seconds, most=3e-4))
    for name in MAIN:
        threads = results.get(f"main/{name}")
        cost = ratio(results.get(f"parallel/workers/{name}"), threads)
        yield row(f"two processes' time over two threads': {name}", cost, "at most 2", verdict(cost, most=2))
        if "tfidf" in name:
            gain = ratio(results.get(f"parallel/one-core/{name}"), threads)
            yield row(f"one core's time over two threads': {name}", gain, 1.7, verdict(gain, least=1.7))
