# kubectl apply -k k8s
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Trainer refuses a TrainJob that comes before its runtime, as it would in Kustomize's own order.
sortOptions: {order: fifo}
resources:
  # Or any other file in jobs/ or trainer/.
  - jobs/cpu.yaml
images:
  - name: hvdrun-launcher
    newName: registry.example.com/hvdrun-launcher
    newTag: "0.1.0"
  - name: hvdrun-worker
    newName: registry.example.com/hvdrun-worker
    newTag: "0.1.0"
