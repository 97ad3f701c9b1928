# A rank for each of two Intel GPUs on two workers. The launcher has none.
# Build the worker image with --build-arg GPU=xpu.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: digits-intel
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
              command: [hvdrun, --device=xpu, python3, /opt/examples/pytorch_digits.py]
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
                limits: {cpu: 4, memory: 16Gi, gpu.intel.com/i915: 2}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
          volumes:
            # A pod's own /dev/shm has 64 MB, which is too little for data loaders.
            - name: shm
              emptyDir: {medium: Memory}
