# Kubeflow Trainer's torch policy: every pod runs hvdrun, and the copies join into one job.
# They need no sshd, but a shared secret. Create it first:
#   openssl rand -hex 32 | kubectl create secret generic hvdrun --from-file=secret=/dev/stdin
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: hvdrun-torch
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      # When any pod fails or is pre-empted, all of them are replaced.
      failurePolicy:
        maxRestarts: 3
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  terminationGracePeriodSeconds: 120
                  securityContext:
                    runAsNonRoot: true
                    runAsUser: 1000
                    fsGroup: 1000
                    seccompProfile: {type: RuntimeDefault}
                  containers:
                    - name: node
                      image: hvdrun-worker
                      env:
                        - name: HVDRUN_SECRET
                          valueFrom:
                            secretKeyRef: {name: hvdrun, key: secret}
                      securityContext:
                        allowPrivilegeEscalation: false
                        capabilities: {drop: [ALL]}
                      volumeMounts:
                        - {name: shm, mountPath: /dev/shm}
                  volumes:
                    # A pod's own /dev/shm has 64 MB, which is too little for NCCL and data loaders.
                    - name: shm
                      emptyDir: {medium: Memory}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: digits-torch
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: hvdrun-torch
  trainer:
    command: [hvdrun, python3, /opt/examples/pytorch_digits.py]
    numNodes: 2
    # For a rank on each GPU, leave this out and add the GPUs to the limits.
    numProcPerNode: 2
    resourcesPerNode:
      limits: {cpu: 2, memory: 4Gi}
