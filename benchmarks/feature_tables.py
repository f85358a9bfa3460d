"""The tables of the features suite."""

from benchmarks.tables import cases
from benchmarks.verdicts import Race, gap_text, ratio, verdict
from benchmarks.wording import MISSING, accuracy, number, time

MOST_COST = 1.3


def outcome(results, record):
    """What a time bought: the gap where the minimum is known, else the accuracy."""
    gap = gap_text(results, record)
    return accuracy(record) if gap == MISSING else gap


def against_peers(results, size):
    for name, case in cases("features"):
        feature, own_size, layout = name.split("/")
        if own_size == size:
            race = Race.of(results, case)
            fits = race.ours.get("run", {}).get("job", "").startswith("ours")
            columns = race.columns(8 if fits and race.peer.get("seconds", 0) > 10 else None)
            yield {
                "feature": feature,
                "rows": layout,
                "ours": columns["ours"],
                "gap or accuracy": outcome(results, race.ours),
                "peer": columns["its time"],
                "its gap or accuracy": outcome(results, race.peer),
                "speed-up": columns["speed-up"],
                **({"target": columns["target"]} if size == "large" else {}),
            }


def by_interface(results, size):
    """Each interface's time against that of rows in memory; in bold where that misses the target."""
    for feature in dict.fromkeys(name.split("/")[0] for name, _ in cases("features")):
        row = {"feature": feature}
        spreads = []
        for layout, prefix in [("dense", ""), ("sparse", "CSR ")]:
            record = results.get(f"features/{feature}/{size}/{layout}")
            names = record.get("run", {}).get("options", {}).get("interfaces", [])
            each = [record.get("interfaces", {}).get(name, {}) for name in names]
            for name, own in list(zip(names, each, strict=True))[1:]:
                cost = ratio(own, record)
                form = "{:.2f}x" if verdict(cost, most=MOST_COST) != "**missed**" else "**{:.2f}x**"
                row[prefix + name] = number(cost, form)
            objectives = [own["objective"] for own in each if "objective" in own]
            spreads += [max(objectives) / min(objectives) - 1] if objectives else []
        command = results.get(f"features/{feature}/{size}/dense", "ours command")
        yield row | {"objectives differ by": number(max(spreads, default=None), "{:.0e}"), "command": time(command)}
