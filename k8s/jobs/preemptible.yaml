# Saves when any of its pods is pre-empted or deleted, and resumes in the launcher's next attempt.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: preemptible
spec:
  slotsPerWorker: 2
  runPolicy:
    cleanPodPolicy: Running
    # Each pre-emption uses up a retry.
    backoffLimit: 20
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          terminationGracePeriodSeconds: 120
          containers:
            - name: launcher
              image: hvdrun-launcher
              command: [hvdrun, python3, /opt/examples/numpy_preemptible.py, /checkpoints/model.npz]
              resources:
                requests: {cpu: 100m, memory: 64Mi}
    Worker:
      replicas: 2
      template:
        spec:
          # The time for the ranks to finish their step and save.
          terminationGracePeriodSeconds: 120
          containers:
            - name: worker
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
              resources:
                limits: {cpu: 2, memory: 4Gi}
              volumeMounts:
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            # Create this claim first, with the access mode ReadWriteMany.
            - name: checkpoints
              persistentVolumeClaim: {claimName: checkpoints}
