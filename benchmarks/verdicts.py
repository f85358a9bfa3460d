"""Set a result against the minimum, against its fastest peer, and against its target."""

from dataclasses import dataclass

import numpy as np

from benchmarks.harness import Run
from benchmarks.suites import problem
from benchmarks.wording import MISSING, time

OUR_GAP = 1e-4
PEER_GAP = 1e-3


def gap(results, record):
    """Relative distance from the lowest objective of any fit of the same problem, a tight one among them."""
    if "objective" not in record:
        return None
    name = problem(Run(**record["run"]))
    if "objective" not in results.get(f"minimum/{name}", "minimum"):
        return None
    fits = [other for other in results.records() if "objective" in other]
    return record["objective"] / min(f["objective"] for f in fits if problem(Run(**f["run"])) == name) - 1


def gap_text(results, record):
    distance = gap(results, record)
    if distance is None:
        return MISSING
    return "< 1e-7" if distance < 1e-7 else f"{distance:.1e}".replace("e-0", "e-").replace("e+00", "")


def accurate(results, record):
    """Whether our fit ended close enough to the minimum for its time to count."""
    return (gap(results, record) or 0) <= OUR_GAP and record.get("converged", True)


def finished(record):
    return "seconds" in record and not record.get("capped") and "refused" not in record


def ratio(record, baseline):
    return record["seconds"] / baseline["seconds"] if finished(record) and finished(baseline) else None


def verdict(value, least=-np.inf, most=np.inf):
    if value is None:
        return MISSING
    return "met" if least <= value <= most else "**missed**"


def exponent(sizes, values):
    """The slope of the least-squares line through the points on logarithmic axes."""
    points = [(size, value) for size, value in zip(sizes, values, strict=True) if value]
    return float(np.polyfit(*np.log(points).T, 1)[0]) if len(points) > 1 else None


@dataclass(frozen=True)
class Race:
    """Our run of a case beside the fastest peer that ended within 1e-3, or else the fastest that did not."""

    results: object
    ours: dict
    peer: dict

    @classmethod
    def of(cls, results, case):
        runs = results.records(case)
        peers = [r for r in runs if r["run"]["side"].startswith("peer") and "seconds" in r]
        races = [cls(results, results.get(case), peer) for peer in peers or [{}]]
        return min(races, key=lambda race: (race.is_bound, race.peer.get("seconds")))

    @property
    def is_bound(self):
        """The peer stopped short, so it would have needed longer still."""
        return bool(self.peer.get("capped")) or (gap(self.results, self.peer) or 0) > PEER_GAP

    @property
    def speedup(self):
        return self.peer["seconds"] / self.ours["seconds"] if finished(self.ours) and self.peer else None

    def verdict(self, target):
        if self.ours and not (finished(self.ours) and accurate(self.results, self.ours)):
            return "**missed**: not converged"
        if self.speedup is not None and self.speedup < target and self.is_bound:
            return "not shown"
        return verdict(self.speedup, least=target)

    def columns(self):
        if self.speedup is None:
            speedup = MISSING
        elif self.is_bound:
            speedup = f"> {self.speedup:.1f}x"
        else:
            speedup = f"{self.speedup:.1f}x"
        return {
            "ours": time(self.ours),
            "our gap": gap_text(self.results, self.ours),
            "peer": peer_name(self.peer),
            "its time": time(self.peer),
            "its gap": gap_text(self.results, self.peer),
            "speed-up": speedup,
        }


def peer_name(record):
    if not record:
        return MISSING
    job = record["run"]["job"].partition(".")[2]
    options = record["run"]["options"]
    if job == "liblinear":
        return f"LIBLINEAR `{options['flags']}`"
    settings = [f"{name}={options[name]:g}" for name in ["tol", "max_iter"] if name in options]
    return ", ".join([options["solver"], *(text for text in settings if text != "max_iter=1000")])
