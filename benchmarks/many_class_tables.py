"""The tables of the many-class cases. Each function yields rows, as {heading: text}."""

from statistics import geometric_mean, mean

from benchmarks.many_classes import DENSE, GROWING, TEXTS
from benchmarks.verdicts import finished, verdict
from benchmarks.wording import MISSING, megabytes, number, time


def quality(record):
    if not finished(record):
        return MISSING
    return " / ".join(f"{100 * record[f'precision_at_{k}']:.1f}" for k in (1, 3, 5))


def times_faster(record, baseline, figure="seconds"):
    return baseline[figure] / record[figure] if finished(record) and finished(baseline) else None


def microseconds(record, figure):
    return number(record[figure] * 1e6 if figure in record else None, "{:,.0f}")


def beside_pecos(results):
    sides = {
        "PECOS": "peer pecos",
        "Omikuji": "peer omikuji",
        "one tree": "ours one tree",
        "three trees": "ours three trees",
        "hierarchy": "ours hierarchy",
    }
    for name in TEXTS:
        pecos = results.get(f"trees/{name}", "peer pecos")
        for label, side in sides.items():
            record = results.get(f"trees/{name}", side)
            if record:
                yield {
                    "data": name if record is pecos else "",
                    "model": label,
                    "fit": time(record),
                    "against PECOS": "" if record is pecos else number(times_faster(record, pecos), "{:.1f}x"),
                    "P@1 / 3 / 5": quality(record),
                    "file": megabytes(record.get("model_bytes")),
                    "µs a row, in a batch": microseconds(record, "batch_row_seconds"),
                    "µs for one row": microseconds(record, "one_row_seconds"),
                }


def growing(results):
    for n_classes in GROWING:
        record = results.get(f"trees/growing/{n_classes}", "ours one tree")
        if record:
            yield {
                "classes": f"{n_classes:,}",
                "fit": time(record),
                "memory beyond the input": megabytes(record.get("added_bytes")),
                "file": megabytes(record.get("model_bytes")),
                "P@1 / 3 / 5": quality(record),
            }


def dense(results):
    for workload in DENSE:
        row = {}
        for model in ["softmax", "three trees", "hierarchy"]:
            record = results.get(f"trees/dense/{workload}", f"ours {model}")
            if record:
                row[model] = f"{number(record.get('precision_at_1'), '{:.1%}')} in {time(record)}"
        if row:
            yield {"data": workload, **row}


def targets(results):
    """Shown by `python -m benchmarks targets`. Differences in precision are in points."""

    def over_texts(side, measure):
        pairs = [(results.get(f"trees/{name}", side), results.get(f"trees/{name}", "peer pecos")) for name in TEXTS]
        return [measure(*pair) for pair in pairs] if all(finished(r) for pair in pairs for r in pair) else None

    def ahead(k):
        return lambda record, pecos: 100 * (record[f"precision_at_{k}"] - pecos[f"precision_at_{k}"])

    def by(figure):
        return lambda record, pecos: times_faster(record, pecos, figure)

    wanted = [
        ("one tree", "speed-up, geometric mean", by("seconds"), geometric_mean, 8),
        ("one tree", "speed-up, least", by("seconds"), min, 4),
        ("one tree", "P@1 ahead, least", ahead(1), min, -1),
        ("one tree", "P@5 ahead, least", ahead(5), min, -1),
        ("one tree", "PECOS's size over ours, least", by("model_bytes"), min, 1 / 1.1),
        ("one tree", "speed-up in a batch, least", by("batch_row_seconds"), min, 2),
        ("one tree", "speed-up for one row, least", by("one_row_seconds"), min, 1),
        ("three trees", "P@1 ahead, least", ahead(1), min, 0),
        ("three trees", "P@1 ahead, mean", ahead(1), mean, 1),
        ("three trees", "speed-up, geometric mean", by("seconds"), geometric_mean, 2.5),
        ("three trees", "speed-up, least", by("seconds"), min, 1.3),
    ]
    for model, what, measure, combine, least in wanted:
        values = over_texts(f"ours {model}", measure)
        value = values and combine(values)
        yield {
            "model": model,
            "what": what,
            "measured": number(value, "{:.2f}"),
            "target": f"{least:.3g}: {verdict(value, least)}",
        }
