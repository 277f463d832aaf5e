# Clones the claim of volume.yaml while it is in use, and prints the notes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cloned
spec:
  storageClassName: stowage
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 256Mi
  dataSource:
    kind: PersistentVolumeClaim
    name: notes
---
apiVersion: v1
kind: Pod
metadata:
  name: cloned
spec:
  containers:
    - name: main
      image: localhost/busybox:dev
      command: [sh, -c, "cat /data/notes; trap exit TERM; sleep inf & wait"]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: cloned}
