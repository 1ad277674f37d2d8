apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stillery.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "stillery.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "stillery.labels" . | nindent 14 }}
    {{- /* A rule with an empty `from` would admit everyone, so it is left out. */}}
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports: [{port: 8786}]
    {{- end }}
    {{- with .Values.networkPolicy.operator }}
    - from: {{ toJson . }}
      ports: [{port: 8787}]
    {{- end }}
