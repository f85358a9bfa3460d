"""The command from the shell: its start, files to predictions, each stage at two sizes, and its defaults.

python -m benchmarks.command --data FOLDER [CASE ...]
"""

import argparse
import json
import os
import re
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
# A child inherits its parent's peak memory across fork and exec, so a small process starts the command.
METER = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True); "
    "usage = resource.getrusage(resource.RUSAGE_CHILDREN); "
    "print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)"
)


def shell(line):
    """The standard output of one command, and its wall time, peak memory and the stages that it reported."""
    result = subprocess.run([sys.executable, "-c", METER, COMMAND, *line.split()], capture_output=True, text=True)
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


def median_run(line, repeats):
    return sorted((shell(line)[1] for _ in range(repeats)), key=lambda run: run["seconds"])[repeats // 2]


def write_splits(data, name):
    rows = pd.read_parquet(data / name / "data.parquet").rename(columns={"labels": "label"})
    splits = [rows.loc[rows["split"] == split, ["text", "label"]] for split in ("train", "test")]
    splits[0].to_parquet("train.parquet", index=False)
    splits[1].to_parquet("test.parquet", index=False)
    splits[1].to_csv("test.csv", index=False)
    return splits


def help_time(data):
    return median_run("fit --help", 9)


def files_to_predictions(data):
    write_splits(data, "onet")
    fit = median_run("fit train.parquet --label label --strategy ovr --C 10 -o jobs.model", 3)
    predict = median_run("predict jobs.model test.csv --top-k 3 -o coded.csv", 3)
    coded = pd.read_csv("coded.csv")
    objective = json.loads(shell("inspect jobs.model --json")[0])["convergence"]["objective"]
    return {
        "fit": fit,
        "objective": objective,
        "predict": predict,
        "accuracy": (coded["label"] == coded["prediction"]).mean(),
    }


def stages(n_rows, data):
    """O*NET titles drawn with replacement, labelled by their 23 major groups to keep the fit short."""
    from mclogit_dask import load

    rows = pd.read_parquet(data / "onet" / "data.parquet")
    rows = rows[["text"]].assign(label=rows["path"].str[0])
    rows.take(np.random.default_rng(0).integers(len(rows), size=n_rows)).to_csv("rows.csv", index=False)
    fit = shell("fit rows.csv --label label --strategy ovr --C 1 -o rows.model")[1]
    model = load("rows.model")[-1]
    # Partitions are encoded as the fit first reads them, so for a large file that time is in "prepare".
    fit |= {"prepare_seconds": model.fit_report_.phases["prepare"], "objective": model.objective_}
    predict = shell("predict rows.model rows.csv -o coded.csv")[1]
    return {"rows": n_rows, "file_mb": os.path.getsize("rows.csv") // 2**20, "fit": fit, "predict": predict}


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
    "help": help_time,
    "onet": files_to_predictions,
    "stages-50k": partial(stages, 50_000),
    "stages-5m": partial(stages, 5_000_000),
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
        results["cases"][name] = case
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results | {"machine": describe_machine()}, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
