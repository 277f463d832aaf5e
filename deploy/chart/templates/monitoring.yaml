{{- define "stowage.monitoringMetadata" -}}
name: {{ index . 1 }}
namespace: {{ include "stowage.namespace" (index . 0) }}
labels:
  {{- merge (dict "app.kubernetes.io/name" "stowage") (index . 2).labels | toYaml | nindent 2 }}
{{- end }}

{{- with .Values.monitoring }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "stowage.monitoringMetadata" (list $ "stowage" .podMonitor) | nindent 2 }}
spec:
  # This makes the job "stowage", which the rules rely on.
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [stowage]}
      - {key: app.kubernetes.io/component, operator: In, values: [node, controller]}
  podMetricsEndpoints:
    - port: http
      interval: {{ .podMonitor.interval }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], targetLabel: component}
{{- end }}
{{- if .rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "stowage.monitoringMetadata" (list $ "stowage" .rules) | nindent 2 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stowage.monitoringMetadata" (list $ "stowage-dashboard" .dashboard) | nindent 2 }}
data:
  stowage.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
