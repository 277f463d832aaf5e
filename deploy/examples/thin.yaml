# A thin image takes disk space only as it is written. If the disk is nearly full,
# `kubectl get volumes.stowage.dev` shows it as not healthy, and the claim gets an event.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: stowage-thin
provisioner: stowage.dev
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  thin: "true"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: thin
spec:
  storageClassName: stowage-thin
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 128Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: thin
spec:
  containers:
    - name: main
      image: localhost/busybox:dev
      command: [sh, -c, "df /data; trap exit TERM; sleep inf & wait"]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: thin}
