{{- if and (eq (include "stillery.mainKind" .) "gpu") (gt (int .Values.workers.cpu.replicas) 0) }}
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: {{ .Release.Name }}-cpu
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stillery.labels" . | nindent 4 }}
spec:
  cluster: {{ .Release.Name | quote }}
  worker: {{- include "stillery.workers" (list . "cpu") | nindent 4 }}
{{- end }}
