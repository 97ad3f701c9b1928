# A rank for each of two AMD GPUs on two workers. The launcher has none.
# Build the worker image with --build-arg GPU=rocm.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: digits-amd
spec:
  slotsPerWorker: 2
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 2
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: hvdrun-launcher
              command: [hvdrun, --device=rocm, python3, /opt/examples/pytorch_digits.py]
              resources:
                requests: {cpu: 100m, memory: 64Mi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: hvdrun-worker
              command: [tini, --, /usr/sbin/sshd, -De]
              resources:
                limits: {cpu: 4, memory: 16Gi, amd.com/gpu: 2}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
          volumes:
            # A pod's own /dev/shm has 64 MB, which is too little for RCCL and data loaders.
            - name: shm
              emptyDir: {medium: Memory}
