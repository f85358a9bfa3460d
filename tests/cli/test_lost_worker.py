import os

import pandas as pd
import psutil
import pytest

from tests.cluster.support import own_cluster, tripping


def kill(pid):
    psutil.Process(pid).kill()


@pytest.mark.skipif(os.name != "posix", reason="the tripwire needs symbolic links")
@pytest.mark.thorough
def test_predict_finishes_when_a_worker_dies(shell, jobs, in_chunks, tmp_path):
    shell("fit jobs.csv --label code --strategy softmax --C 10 -o m")
    jobs.to_parquet("jobs.parquet", row_group_size=10)
    shell("predict m jobs.parquet -o expected.parquet")
    in_chunks()
    with own_cluster() as client, tripping(client, tmp_path, "mclogit-task", [2, 9], kill):
        shell(f"predict m jobs.parquet -o found.parquet --scheduler {client.scheduler.address}")
    pd.testing.assert_frame_equal(pd.read_parquet("found.parquet"), pd.read_parquet("expected.parquet"))
