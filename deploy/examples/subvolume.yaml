# A btrfs subvolume. It needs a pool on btrfs, such as this one in the chart's values:
#   pools: {btrfs: {path: /mnt/btrfs}}
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: stowage-subvolume
provisioner: stowage.dev
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  backend: subvolume
  pool: btrfs
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: subvolume
spec:
  storageClassName: stowage-subvolume
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 128Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: subvolume
spec:
  containers:
    - name: main
      image: localhost/busybox:dev
      command: [sh, -c, "grep /data /proc/mounts; trap exit TERM; sleep inf & wait"]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: subvolume}
