{{- if .Values.autoscaling.enabled }}
{{- if lt (int .Values.autoscaling.minimum) 1 }}
{{- fail "autoscaling.minimum must be at least 1: a run submits nothing until there is a worker." }}
{{- end }}
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stillery.labels" . | nindent 4 }}
spec:
  cluster: {{ .Release.Name | quote }}
  minimum: {{ .Values.autoscaling.minimum }}
  maximum: {{ .Values.autoscaling.maximum }}
{{- end }}
