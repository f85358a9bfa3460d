from sklearn.utils.estimator_checks import parametrize_with_checks

from mclogit_dask import HierarchicalClassifier, LabelTreeClassifier, OvRClassifier, SoftmaxClassifier


@parametrize_with_checks([SoftmaxClassifier(), OvRClassifier(), HierarchicalClassifier(), LabelTreeClassifier()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)
