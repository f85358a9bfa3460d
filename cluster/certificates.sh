#!/bin/bash
# Make a private certificate authority, and a certificate for each role in a Dask cluster.
#
#     cluster/certificates.sh ~/tls
#
# The new folder holds ca.pem, and scheduler.pem, worker.pem and client.pem: each a certificate with its key.
# The authority's own key is thrown away, so nobody can issue more. The certificates last a year.
set -euo pipefail
folder=${1:?usage: certificates.sh NEW_FOLDER}

umask 077
mkdir -- "$folder" # Fails if it exists: a running cluster may depend on what is there.
cd -- "$folder"
trap 'rm -f ca.key' EXIT

issue() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -config /dev/null "$@"; }

issue -subj "/CN=mclogit-dask authority" -keyout ca.key -out ca.pem \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
for role in scheduler worker client; do
    issue -subj "/CN=$role" -CA ca.pem -CAkey ca.key -keyout - -addext basicConstraints=CA:FALSE >"$role.pem"
done
