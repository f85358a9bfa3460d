"""Checkpoints in an object store: moto's S3 server, on loopback."""

from uuid import uuid4

import fsspec
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

from mclogit_dask import OvRClassifier, make_classes
from tests.cluster.test_checkpoints import interrupt

X, y = make_classes(500, 4, 6)


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    _, port = server.get_host_and_port()
    settings = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "dummy", "secret": "dummy"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setitem(fsspec.config.conf, "s3", settings)
        yield fsspec.filesystem("s3")
    server.stop()


@pytest.fixture
def bucket(s3):
    name = uuid4().hex
    s3.mkdir(name)
    return name


def estimator(checkpoint=None):
    return OvRClassifier(classes_per_task=1, n_jobs=1, checkpoint=checkpoint)


@pytest.mark.parametrize("folder", ["run", "run[1]", "run*"])
def test_a_fit_resumes_and_removes_only_its_own_files(s3, bucket, folder):
    url = f"s3://{bucket}/{folder}"
    neighbour = f"{bucket}/run1"
    interrupt(estimator(url), X, y, 3)
    saved = s3.find(url)
    assert saved
    lookalike = saved[0].replace(f"{bucket}/{folder}", neighbour)
    s3.pipe_file(lookalike, b"another fit's")

    resumed = estimator(url).fit(X, y)
    fresh = estimator().fit(X, y)
    assert resumed.fit_report_.tasks == fresh.fit_report_.tasks - len(saved)
    np.testing.assert_array_equal(resumed.coef_, fresh.coef_)
    assert s3.find(bucket) == [lookalike]


def test_a_mistyped_bucket_is_an_error_and_is_not_created(s3, bucket):
    with pytest.raises(OSError, match="bucket"):
        estimator(f"s3://{bucket}x/run").fit(X, y)
    assert f"{bucket}x" not in s3.ls("", refresh=True)
