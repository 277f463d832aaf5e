# A snapshot of the claim of volume.yaml. The cluster needs the snapshot CRDs and
# controller; the chart installs them with snapshotController.enabled=true.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: notes
spec:
  volumeSnapshotClassName: stowage
  source:
    persistentVolumeClaimName: notes
