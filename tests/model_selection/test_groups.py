import dask.array as da
import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_score

from mclogit_dask import RegularizationPathCV, SoftmaxClassifier, make_classes
from tests.forms import dask_array

X, y = make_classes(300, 4, 3)
GROUPS = np.arange(300) % 4


@pytest.mark.parametrize("cv", [GroupKFold(2), LeaveOneGroupOut()], ids=repr)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_splitter_gets_the_groups(cv, lazy):
    rows, groups = (dask_array(X), da.from_array(GROUPS, 70)) if lazy else (X, list(GROUPS))
    search = RegularizationPathCV(SoftmaxClassifier(), Cs=[1], cv=cv).fit(rows, y, groups=groups)
    expected = cross_val_score(SoftmaxClassifier(), X, y, groups=GROUPS, cv=cv, scoring="neg_log_loss")
    assert search.best_score_ == pytest.approx(-expected.mean(), rel=1e-3)


def test_a_number_of_folds_keeps_groups_together():
    # A row's features name its group, and the groups' labels are arbitrary. Only a leak can predict them.
    groups = np.arange(300) % 50
    search = RegularizationPathCV(SoftmaxClassifier(), Cs=[10], scoring="accuracy")
    assert search.fit(np.eye(50)[groups], groups % 2).best_score_ == 1
    assert search.fit(np.eye(50)[groups], groups % 2, groups=groups.astype(str)).best_score_ < 0.6


@pytest.mark.parametrize(
    ("groups", "message"),
    [(GROUPS[1:], "one group for each"), ([1] * 300, "in one group"), ([*GROUPS[1:], None], "row 299 is missing")],
)
def test_faulty_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        RegularizationPathCV(SoftmaxClassifier()).fit(X, y, groups=groups)
