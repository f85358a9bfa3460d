"""Joint, per-class and tree fits: a data set becomes objectives and tasks."""
