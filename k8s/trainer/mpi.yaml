# Kubeflow Trainer's MPI policy: the launcher pod runs hvdrun and two ranks, and reaches the other
# node through sshd.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: hvdrun-mpi
spec:
  mlPolicy:
    numNodes: 1
    mpi:
      mpiImplementation: OpenMPI
      numProcPerNode: 1
      runLauncherAsNode: true
      sshAuthMountPath: /home/mpiuser/.ssh
  template:
    spec:
      network:
        publishNotReadyAddresses: true
      successPolicy:
        operator: All
        targetReplicatedJobs: [launcher]
      # When any pod fails or is pre-empted, all of them are replaced.
      failurePolicy:
        maxRestarts: 3
      replicatedJobs:
        - name: node
          template:
            spec:
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  terminationGracePeriodSeconds: 120
                  # Trainer mounts the key as root's, with mode 0640. OpenSSH refuses that if it
                  # runs as root, and another user needs fsGroup to read it.
                  securityContext:
                    runAsNonRoot: true
                    runAsUser: 1000
                    fsGroup: 1000
                    seccompProfile: {type: RuntimeDefault}
                  containers:
                    - name: node
                      image: hvdrun-worker
                      command: [tini, --, /usr/sbin/sshd, -De]
                      lifecycle:
                        # The kubelet signals only process 1, whose end would kill the ranks at once.
                        preStop:
                          exec:
                            command:
                              - sh
                              - -c
                              - |
                                for agent in $(grep -lx hvdrun-agent /proc/[0-9]*/comm | cut -d/ -f3); do
                                  kill "$agent"
                                  while kill -0 "$agent"; do sleep 0.2; done
                                done 2>/dev/null
                      securityContext:
                        allowPrivilegeEscalation: false
                        capabilities: {drop: [ALL]}
                      volumeMounts:
                        - {name: shm, mountPath: /dev/shm}
                  volumes:
                    # A pod's own /dev/shm has 64 MB, which is too little for NCCL and data loaders.
                    - name: shm
                      emptyDir: {medium: Memory}
        - name: launcher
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
  name: digits-mpi
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: hvdrun-mpi
  trainer:
    command: [hvdrun, python3, /opt/examples/pytorch_digits.py]
    numNodes: 2
    # For a rank on each GPU, leave this out and add the GPUs to the limits.
    numProcPerNode: 2
    resourcesPerNode:
      limits: {cpu: 2, memory: 4Gi}
