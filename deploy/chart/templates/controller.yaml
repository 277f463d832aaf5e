apiVersion: apps/v1
kind: Deployment
metadata:
  name: stowage-controller
  namespace: {{ include "stowage.namespace" . }}
  labels:
    {{- include "stowage.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "stowage.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "stowage.labels" "controller" | nindent 8 }}
      {{- with .Values.controller.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: stowage-controller
      {{- include "stowage.placement" (list . .Values.controller) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "stowage.labels" "controller" | nindent 14 }}
      containers:
        - {{ include "stowage.container" . | indent 10 | trim }}
          args:
            - --mode=controller
            - --identity=$(POD_NAME)
            {{- include "stowage.args" . | nindent 12 }}
            {{- with .Values.snapshotClass }}
            - {{ printf "--snapshot-class=%s" . | quote }}
            {{- end }}
            {{- if .Values.buckets.enabled }}
            - --buckets
            - --bucket-lease-duration={{ .Values.buckets.leaseDuration }}
            - --bucket-lease-renew={{ .Values.buckets.leaseRenew }}
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 9808}
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          securityContext:
            {{- include "stowage.unprivileged" . | nindent 12 }}
