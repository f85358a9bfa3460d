#!/bin/bash
# A cluster of worker processes on this machine, until Ctrl-C. Nothing listens beyond loopback.
#
#     cluster/local.sh 4
#     python cluster/smoke.py tcp://127.0.0.1:8786
set -euo pipefail
workers=${1:-2}
private=(--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0)

trap 'jobs -p | xargs kill 2>/dev/null; wait' EXIT
dask scheduler --port 8786 "${private[@]}" &
dask worker tcp://127.0.0.1:8786 --nworkers "$workers" "${private[@]}" &
wait
