# Takes the volume of the claim "data", and those that share a pod with it, to
# another node. `kubectl get moves` shows how far it has got.
apiVersion: stowage.dev/v1alpha1
kind: Move
metadata:
  name: data
spec:
  claimName: data
  # Without these, a node is chosen, and the pool keeps its name.
  # node: node2
  # pool: fast

  # Wait for the workload to be restarted, instead of evicting its pod.
  evict: false
  bytesPerSecond: 100000000
