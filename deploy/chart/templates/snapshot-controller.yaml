{{- with .Values.snapshotController }}
{{- if .enabled }}
{{- $name := "stowage-snapshot-controller" }}
{{- $namespace := include "stowage.namespace" $ }}
{{- if .installCRDs }}
{{- /* The API server takes no CRD in a k8s.io group without the link to its review. */}}
{{- $approval := dict "api-approved.kubernetes.io" "https://github.com/kubernetes-csi/external-snapshotter/pull/814" }}
{{- include "stowage.crds" (list $ "files/snapshot-crds/*.yaml" $approval) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots, volumesnapshotcontents]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [create, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots/status, volumesnapshotcontents/status]
    verbs: [update, patch]
---
{{ include "stowage.binding" (list $ "ClusterRole" $name $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
{{ include "stowage.binding" (list $ "Role" $name $name) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "stowage.labels" "snapshot-controller" | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels:
      {{- include "stowage.labels" "snapshot-controller" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "stowage.labels" "snapshot-controller" | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "stowage.placement" (list $ $.Values.controller) | nindent 6 }}
      containers:
        - name: snapshot-controller
          image: {{ printf "%s:%v" .image.repository .image.tag | quote }}
          imagePullPolicy: {{ .image.pullPolicy }}
          args:
            - --leader-election
            - --leader-election-namespace={{ $namespace }}
            - --http-endpoint=:9808
            # Stowage serves no group snapshots, and the chart has no CRDs for them.
            - --feature-gates=CSIVolumeGroupSnapshot=false
          ports:
            - {name: http, containerPort: 9808}
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: http}
            initialDelaySeconds: 30
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            {{- toYaml .resources | nindent 12 }}
          securityContext:
            {{- include "stowage.unprivileged" $ | nindent 12 }}
{{- end }}
{{- end }}
