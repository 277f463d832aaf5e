# Two claims for `stowage claim apply -f`, or for kubectl.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: db-data
  labels:
    app: db
spec:
  storageClassName: stowage
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: db-log
  labels:
    app: db
spec:
  storageClassName: stowage-directory
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 256Mi
