"""The command from the shell: its defaults on real texts, and millions of rows in little memory.

python -m benchmarks.command --data FOLDER [CASE ...]
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import describe_machine

RESULTS = Path(__file__).parent / "results" / "command.json"
COMMAND = Path(sys.executable).with_name("mclogit-dask")
ROWS_PER_FILE = 1_000_000
MEMORY_LIMIT = 4 * 10**9
# A child inherits its parent's peak memory across fork and exec, so a small process starts the command.
METER = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True); "
    "usage = resource.getrusage(resource.RUSAGE_CHILDREN); "
    "print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)"
)


def limit_memory():
    """Dask reads the hard limit, and so does a fit. Linux does not enforce it, so see the peak."""
    resource.setrlimit(resource.RLIMIT_RSS, (MEMORY_LIMIT, MEMORY_LIMIT))


def shell(line, before=None):
    """The standard output of one command, and its wall time, peak memory and the stages that it reported."""
    command = [sys.executable, "-c", METER, COMMAND, *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=before)
    if result.returncode:
        sys.exit(result.stderr)
    seconds, processor_seconds, kilobytes = result.stderr.split()[-3:]
    stages = {verb.lower(): float(s) for verb, s in re.findall(r"^(\w+) .* in ([\d.]+) s$", result.stderr, re.M)}
    return result.stdout, {
        "command": line,
        "seconds": float(seconds),
        "processor_seconds": float(processor_seconds),
        "peak_mb": int(kilobytes) // 1024,
        "stages": stages,
    }


def write_splits(data, name):
    rows = pd.read_parquet(data / name / "data.parquet").rename(columns={"labels": "label"})
    splits = [rows.loc[rows["split"] == split, ["text", "label"]] for split in ("train", "test")]
    splits[0].to_parquet("train.parquet", index=False)
    splits[1].to_parquet("test.parquet", index=False)
    return splits


def many_rows(n_rows, data):
    """CLINC150's requests drawn with replacement, each with a number and a category. A tenth have a random label."""
    rows = pd.read_parquet(data / "clinc150" / "data.parquet", columns=["text", "label"])
    random = np.random.default_rng(0)
    Path("rows").mkdir()
    for part in range(n_rows // ROWS_PER_FILE):
        drawn = random.integers(len(rows), size=ROWS_PER_FILE)
        labelled_as = np.where(random.random(len(drawn)) < 0.1, random.permutation(drawn), drawn)
        table = rows[["text"]].take(drawn).assign(label=rows["label"].take(labelled_as).array)
        table = table.assign(amount=random.normal(drawn % 7), channel=random.choice(list("abcdefgh"), len(drawn)))
        table.to_parquet(f"rows/{part}.parquet", index=False)
    fit = shell("fit rows --label label --text text --strategy softmax --C 1 -o rows.model", limit_memory)[1]
    return {"fit": fit, **json.loads(shell("inspect rows.model --json --top 1")[0])["convergence"]}


def defaults(name, data):
    write_splits(data, name)
    fit = shell("fit train.parquet --label label -o default.model")[1]
    report = json.loads(shell("inspect default.model --json --top 1")[0])
    metrics = json.loads(shell("evaluate default.model test.parquet --json")[0])
    return {
        "fit": fit,
        "model_mb": os.path.getsize("default.model") // 2**20,
        "options": report["model"]["options"],
        "objective": report["convergence"]["objective"],
        **{metric: metrics[metric] for metric in ("accuracy", "ece", "precision_at_1") if metric in metrics},
    }


def linear_svc(name, data):
    """What a user of scikit-learn writes in ten minutes. It runs on one core, so its processor time is its time."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    train, test = write_splits(data, name)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    began = time.process_time()
    peer = make_pipeline(make_union(words, characters), LinearSVC(random_state=0)).fit(train["text"], train["label"])
    return {"processor_seconds": time.process_time() - began, "accuracy": peer.score(test["text"], test["label"])}


TEXTS = ("naics", "hs", "banking77", "clinc150", "onet", "wordnet")
LARGE_TEXTS = ("mondo", "tibsid", "geonames")
CASES = {
    "rows-5m": partial(many_rows, 5_000_000),
    "rows-50m": partial(many_rows, 50_000_000),
    **{f"defaults-{name}": partial(defaults, name) for name in TEXTS + LARGE_TEXTS},
    **{f"linear-svc-{name}": partial(linear_svc, name) for name in TEXTS},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default all")
    parser.add_argument("--data", type=lambda name: Path(name).resolve(), required=True, help="the data sets' folder")
    arguments = parser.parse_args()
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            case = CASES[name](arguments.data)
        print(name, json.dumps(case), flush=True)
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {"cases": {}}
        results["cases"][name] = case | {"machine": describe_machine()}
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
