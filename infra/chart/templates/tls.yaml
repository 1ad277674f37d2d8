{{- if not .Values.tlsSecret }}
{{- $name := include "stillery.tlsSecret" . }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stillery.labels" . | nindent 4 }}
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
# An upgrade keeps the certificate that clients already hold.
data: {{ toJson .data }}
{{- else }}
{{- $authority := genCA "stillery-ca" 3650 }}
{{- $certificate := genSignedCert "stillery" nil nil 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
