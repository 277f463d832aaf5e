apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-moves
rules:
  - apiGroups: [stowage.dev]
    resources: [moves]
    verbs: [get, list, watch]
  - apiGroups: [stowage.dev]
    resources: [moves/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To tell where a claim's pods can run, even while there are none.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
---
{{ include "stowage.binding" (list . "ClusterRole" "stowage-moves" "stowage-controller") }}
