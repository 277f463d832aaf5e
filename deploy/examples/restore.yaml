# Restores the snapshot of snapshot.yaml into a larger claim, and prints the notes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: restored
spec:
  storageClassName: stowage
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 256Mi
  dataSource:
    apiGroup: snapshot.storage.k8s.io
    kind: VolumeSnapshot
    name: notes
---
apiVersion: v1
kind: Pod
metadata:
  name: restored
spec:
  containers:
    - name: main
      image: localhost/busybox:dev
      command: [sh, -c, "cat /data/notes; trap exit TERM; sleep inf & wait"]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: restored}
