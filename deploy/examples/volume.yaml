# A claim, and a pod that writes to it. Outside the sandbox, use the image busybox.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notes
spec:
  storageClassName: stowage
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 128Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: writer
spec:
  containers:
    - name: main
      image: localhost/busybox:dev
      command:
        - sh
        - -c
        - echo "a pod started at $(date +%T)" >> /data/notes; trap exit TERM; sleep inf & wait
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: notes}
