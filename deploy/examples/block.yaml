# A raw block volume, which the pod sees as the device /dev/data.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: raw
spec:
  storageClassName: stowage
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 128Mi
  volumeMode: Block
---
apiVersion: v1
kind: Pod
metadata:
  name: raw
spec:
  containers:
    - name: main
      image: localhost/busybox:dev
      command: [sh, -c, "blockdev --getsize64 /dev/data; trap exit TERM; sleep inf & wait"]
      volumeDevices:
        - {name: data, devicePath: /dev/data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: raw}
