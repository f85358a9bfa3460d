# A cluster for the Dask operator (https://kubernetes.dask.org). Put your image, built from the Dockerfile, below.
#
#     cluster/certificates.sh ~/tls
#     kubectl create secret generic mclogit-tls --from-file ~/tls/ca.pem --from-file ~/tls/scheduler.pem --from-file ~/tls/worker.pem
#     kubectl apply -f cluster/kubernetes/cluster.yaml
#     kubectl port-forward service/mclogit-scheduler 8786 &
#     python cluster/smoke.py tls://127.0.0.1:8786 --tls ~/tls
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: mclogit
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        fsGroup: 10000
        seccompProfile: { type: RuntimeDefault }
      volumes: &volumes
        - { name: tls, secret: { secretName: mclogit-tls, defaultMode: 0440 } }
        - { name: scratch, emptyDir: {} } # Spilled rows and compiled kernels.
      containers:
        - name: scheduler
          image: &image REGISTRY/mclogit-dask
          args:
            - dask
            - scheduler
            - --protocol=tls
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/scheduler.pem
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
          resources:
            limits: { cpu: "1", memory: 4Gi }
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: &mounts
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: scratch, mountPath: /tmp }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: mclogit
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP }
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: *pod-security
      volumes: *volumes
      containers:
        - name: worker
          image: *image
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/worker.pem
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          env:
            # Left to itself, the operator would give a tcp:// address.
            - { name: DASK_SCHEDULER_ADDRESS, value: "tls://mclogit-scheduler:8786" }
          resources:
            limits: { cpu: "4", memory: 16Gi } # Dask takes its threads and memory limit from these.
          securityContext: *container-security
          volumeMounts: *mounts
