{{- if .Values.buckets.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-buckets
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclasses, bucketaccessclasses]
    verbs: [list, watch]
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims, bucketaccesses]
    verbs: [get, list, watch, update]
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets/status, bucketclaims/status, bucketaccesses/status]
    verbs: [update]
  # The stores' Secrets, and the tenants', which can have any name in any namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # Its UID is the cluster's identity in a lease.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Claims that go because their CRD does must erase nothing.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [buckets.objectstorage.k8s.io, bucketclaims.objectstorage.k8s.io]
    verbs: [get]
---
{{ include "stowage.binding" (list . "ClusterRole" "stowage-buckets" "stowage-controller") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stowage-buckets
  namespace: {{ include "stowage.namespace" . }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [stowage-namespace-ids]
    verbs: [get, update]
  # RBAC cannot limit create by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
{{ include "stowage.binding" (list . "Role" "stowage-buckets" "stowage-controller") }}
{{- if .Values.buckets.installCRDs }}
{{- $approval := dict "api-approved.kubernetes.io" "unapproved, experimental v1alpha1 API" }}
{{- include "stowage.crds" (list . "files/cosi-crds/*.yaml" $approval) }}
{{- end }}
{{- end }}
