apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: stowage.dev
spec:
  attachRequired: false
  podInfoOnMount: true
  storageCapacity: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent]
