"""The experiments of choosing.md: prints its tables and draws its figures.

python docs/choosing.py [--onet data.parquet] [--figures FOLDER] [EXPERIMENT ...]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score, precision_score, recall_score

from mclogit_dask import (
    HierarchicalClassifier,
    OvRClassifier,
    RegularizationPathCV,
    SoftmaxClassifier,
    calibrate,
    compare,
    evaluate,
    make_classes,
    plots,
)


def tuned(model, X, y):
    return RegularizationPathCV(model).fit(X, y).best_estimator_


def equal_parts(X, y, count):
    return [(X[first::count], y[first::count]) for first in range(count)]


def panels(count):
    return plt.subplots(1, count, figsize=(4.2 * count, 3.8), layout="constrained")[1]


class RawSigmoids:
    """A one-vs-rest model that reports its sigmoids as they are."""

    def __init__(self, model):
        self.model, self.classes_, self.predict = model, model.classes_, model.predict

    def predict_proba(self, X):
        return self.model.predict_proba(X, normalize=False)


def sigmoids(_):
    train, held_out, test = equal_parts(*make_classes(45_000, 32, 100), 3)
    ovr = tuned(OvRClassifier(), *train)
    models = {
        "softmax": tuned(SoftmaxClassifier(), *train),
        "OvR, raw": RawSigmoids(ovr),
        "OvR, normalised": ovr,
        "OvR, calibrated": calibrate(ovr, *held_out),
    }
    sums = ovr.predict_proba(test[0], normalize=False).sum(axis=1)
    print("5%, 50% and 95% points of the sigmoids' sum:", np.quantile(sums, [0.05, 0.5, 0.95]).round(2))
    left, right = panels(2)
    left.hist(sums, bins=60, color="C1")
    left.set(xlabel="sum of a row's raw sigmoids", ylabel="test rows")
    for name, model in models.items():
        plots.reliability(model, *test, right, label=name)
    right.legend(loc="lower right", fontsize="x-small")
    models["learned tree"] = tuned(HierarchicalClassifier(), *train)
    return pd.DataFrame({name: evaluate(model, *test) for name, model in models.items()}).T[
        ["accuracy", "ece", "brier"]
    ]


class Merged:
    """Fits the two clusters of one class as classes of their own, and merges them in its answers."""

    def fit(self, X, y):
        self.classes_, finer = np.unique(y), y.astype(object)
        finer[y == "split"] += np.array(["/0", "/1"], object)[KMeans(2, random_state=0).fit_predict(X[y == "split"])]
        self.model = SoftmaxClassifier().fit(X, finer)
        return self

    def predict(self, X):
        return np.array([label.partition("/")[0] for label in self.model.predict(X)])


def clusters(_):
    random = np.random.default_rng(0)
    centres = np.array([[-6, 0], [6, 0], [0, 0], [0, 4], [0, -4]])
    cluster = random.integers(5, size=3000)
    X = centres[cluster] + random.normal(size=(3000, 2))
    train, test = equal_parts(X, np.array(["split", "split", "middle", "top", "bottom"])[cluster], 2)
    models = {"softmax": SoftmaxClassifier(), "OvR": OvRClassifier(), "softmax, a label per cluster": Merged()}
    rows = {}
    for (name, model), ax in zip(models.items(), panels(3), strict=True):
        plots.decision_regions(model.fit(*train), *test, ax).set_title(name)
        right = pd.Series(model.predict(test[0]) == test[1])
        rows[name] = {"accuracy": right.mean(), **right.groupby(test[1]).mean().add_prefix("recall: ")}
    return pd.DataFrame(rows).T


def rare(_):
    random = np.random.default_rng(0)
    y = random.choice(10, 400_000, p=[0.001] + [0.111] * 9)
    train, test = equal_parts(0.6 * random.normal(size=(10, 20))[y] + random.normal(size=(len(y), 20)), y, 2)
    rows, truth = {}, test[1] == 0
    for name, strategy in {"softmax": SoftmaxClassifier, "OvR": OvRClassifier}.items():
        for class_weight in (None, "balanced"):
            model = strategy(class_weight=class_weight).fit(*train)
            predicted, proba = model.predict(test[0]), model.predict_proba(test[0])[:, 0]
            rows[f"{name}, {class_weight or 'unweighted'}"] = {
                "recall": recall_score(truth, predicted == 0),
                "precision": precision_score(truth, predicted == 0),
                "average precision": average_precision_score(truth, proba),
                "mean probability, %": 100 * proba.mean(),
                "accuracy, all rows": np.mean(predicted == test[1]),
            }
    return pd.DataFrame(rows).T


def subsampling(_):
    train, test = equal_parts(*make_classes(60_000, 32, 300), 2)
    full = tuned(OvRClassifier(), *train)
    models = {"all negatives": full}
    models |= {ratio: OvRClassifier(C=full.C, negative_ratio=ratio).fit(*train) for ratio in (5, 2)}
    table = pd.DataFrame({name: evaluate(model, *test) for name, model in models.items()}).T
    sums = [model.predict_proba(test[0], normalize=False).sum(axis=1).mean() for model in models.values()]
    return table[["accuracy", "macro_f1", "log_loss"]].assign(sigmoid_sum=sums)


def taxonomy(onet):
    if onet is None:
        return "Skipped: pass --onet, a Parquet file with the columns text, path and split."
    titles = pd.read_parquet(onet)
    titles["label"] = titles["path"].map(" > ".join)
    train, test = titles[titles["split"] == "train"], titles[titles["split"] == "test"]
    words = TfidfVectorizer(dtype=np.float32).fit(train["text"])
    train, test = ((words.transform(rows["text"]), rows["label"].to_numpy()) for rows in (train, test))
    models = {
        "softmax": SoftmaxClassifier(),
        "OvR": OvRClassifier(),
        "OvR, squared hinge": OvRClassifier(loss="squared_hinge"),
        "given tree": HierarchicalClassifier(separator=" > "),
        "learned tree": HierarchicalClassifier(),
    }
    table = compare(*train, *test, {name: RegularizationPathCV(model) for name, model in models.items()})

    (left, right), depths = panels(2), np.arange(1, 6)
    for name in ("softmax", "OvR", "given tree"):
        model = models[name].set_params(C=table.loc[name, "C"]).fit(*train)
        plots.accuracy_coverage(model, *test, left, label=name)
        guess, truth = (np.array([path.split(" > ") for path in paths]) for paths in (model.predict(test[0]), test[1]))
        right.plot(depths, by_depth := (guess == truth).mean(axis=0), "o-", label=name)
        print(f"{name}: accuracy by level", by_depth.round(3))
    right.set(xlabel="level of the taxonomy (5: the occupation)", ylabel="accuracy at that level", xticks=depths)
    right.legend()
    return table[["C", "accuracy", "top5_accuracy", "macro_f1", "log_loss", "ece", "model_bytes"]]


def main():
    experiments = {function.__name__: function for function in (sigmoids, clusters, rare, subsampling, taxonomy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=f"of {', '.join(experiments)}; by default all")
    parser.add_argument("--onet", type=Path, help="job titles with their paths in the taxonomy")
    parser.add_argument("--figures", type=Path, default=Path(__file__).parent / "figures")
    options = parser.parse_args()
    if unknown := set(options.names) - set(experiments):
        parser.error(f"there is no experiment {unknown.pop()!r}; choose from {', '.join(experiments)}")
    options.figures.mkdir(parents=True, exist_ok=True)
    for name in options.names or experiments:
        print(f"\n{name}")
        result = experiments[name](options.onet)
        print(result if isinstance(result, str) else result.round(3).to_string())
        if plt.get_fignums():
            plt.savefig(options.figures / f"{name}.png", dpi=90)
            plt.close()


if __name__ == "__main__":
    main()
