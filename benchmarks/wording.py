"""Figures as text. A figure that was not measured is a dash."""

MISSING = "–"


def number(value, form="{:,}"):
    return MISSING if value is None else form.format(value)


def duration(seconds):
    if seconds is None:
        return MISSING
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def time(record):
    if "error" in record or "refused" in record:
        return "failed" if "error" in record else "refuses"
    return ("> " if record.get("capped") else "") + duration(record.get("seconds"))


def megabytes(count):
    return MISSING if count is None else f"{count / 1e6:,.{1 if count < 1e8 else 0}f} MB"


def accuracy(record):
    return number(record.get("accuracy"), "{:.1%}")


def columns(record):
    """What the demo shows of a fit."""
    return {
        "time": time(record),
        "passes": number(record.get("passes")),
        "tasks": number(record.get("tasks")),
        "bytes moved": megabytes(record.get("bytes_moved")),
        "accuracy": accuracy(record),
        "log loss": number(record.get("log_loss"), "{:.3f}"),
    }


def progress(record):
    notes = [time(record)]
    if "objective" in record:
        notes.append(f"objective {record['objective']:,.2f}")
    if "precision_at_1" in record:
        notes.append(f"P@1 {record['precision_at_1']:.1%}")
    if "passes" in record:
        notes.append(f"{record['passes']:,} passes" + ("" if record["converged"] else ", not converged"))
    return ", ".join(notes)
