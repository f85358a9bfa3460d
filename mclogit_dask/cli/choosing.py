"""`--strategy auto`: the library's automatic choice, and what the command says about it."""

from types import SimpleNamespace

from ..dataset.reading import LabelledRows
from ..model_selection.auto_search import Choice, Constraints, RawTable, choose
from . import terminal
from .examples import ENCODER_OPTIONS, Examples
from .options import given
from .settings import classifier_settings


def choose_model(strategies: list[str], options: SimpleNamespace, examples: Examples) -> Choice:
    """The best unfitted classifier. The examples are left encoded for it."""
    settings = {"C": options.C} if options.C not in (None, "auto") else {}
    for strategy in strategies:
        settings |= classifier_settings(strategy, options, examples)
    constraints = Constraints(strategies, settings, list(given(options, ENCODER_OPTIONS)), options.cv)
    encoder = examples.model.encoder
    table = RawTable(examples.table, encoder) if encoder else None
    with terminal.stage("Choosing") as choosing:
        rows = LabelledRows(examples.X, examples.y, examples.sample_weight)
        choice = choose(rows, table, constraints, lambda words: choosing.update(f"Choosing: {words}"))
        choosing.done = f"Tried {len(choice.attempts)} candidates on held-out rows" if choice.attempts else None
    if choice.encoder is not None and choice.encoder is not encoder:
        examples.adopt_features(choice.encoder, choice.X)
    _show_attempts(choice)
    return choice


def _show_attempts(choice: Choice) -> None:
    if not choice.attempts:
        return
    header = ["  strategy", "word-ngrams", "char-ngrams", "C", choice.metric, "rows", "seconds"]
    rows = [
        attempt._replace(strategy=f"  {attempt.strategy}", seconds=round(attempt.seconds, 1))
        for attempt in choice.attempts
    ]
    terminal.show_table(rows, header, stderr=True)
