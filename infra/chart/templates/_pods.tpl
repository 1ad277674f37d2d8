{{/* The operator copies these labels to the pods. */}}
{{- define "stillery.labels" -}}
app.kubernetes.io/name: stillery
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "stillery.tlsSecret" -}}
{{ .Values.tlsSecret | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{/* The operator autoscales only a cluster's own worker group, so the GPUs go there. */}}
{{- define "stillery.mainKind" -}}
{{ if gt (int .Values.workers.gpu.replicas) 0 }}gpu{{ else }}cpu{{ end }}
{{- end }}

{{- define "stillery.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
volumes:
  - name: tls
    secret:
      secretName: {{ include "stillery.tlsSecret" . | quote }}
      defaultMode: 288 # 0440
{{- end }}

{{- define "stillery.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tls, mountPath: /etc/dask/tls, readOnly: true}
{{- end }}

{{- define "stillery.tlsEnv" -}}
- {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
- {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/dask/tls/ca.crt}
{{- range list "SCHEDULER" "WORKER" "CLIENT" }}
- {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__CERT, value: /etc/dask/tls/tls.crt}
- {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__KEY, value: /etc/dask/tls/tls.key}
{{- end }}
{{- end }}

{{/* Takes a list: the chart's context, and gpu or cpu. */}}
{{- define "stillery.workers" -}}
{{- $kind := last . }}
{{- with first . }}
{{- $group := get .Values.workers $kind -}}
replicas: {{ $group.replicas }}
spec:
  {{- include "stillery.pod" . | nindent 2 }}
  {{- with .Values.serviceAccountName }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  nodeSelector: {{ toJson $group.nodeSelector }}
  tolerations: {{ toJson $group.tolerations }}
  containers:
    - name: worker
      image: {{ eq $kind "gpu" | ternary .Values.images.cuda .Values.images.cpu | quote }}
      args: [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME),
        --nthreads, {{ quote $group.threads }}, --memory-limit, "0", --no-dashboard,
        --preload, stillery.runtime.tls, --preload-nanny, stillery.runtime.tls]
      resources: {{ toJson $group.resources }}
      {{- include "stillery.container" . | nindent 6 }}
      {{- with .Values.credentialsSecret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      env:
        - name: CLUSTER
          valueFrom:
            fieldRef: {fieldPath: "metadata.labels['dask.org/cluster-name']"}
        # The operator's own value starts with tcp://.
        - {name: DASK_SCHEDULER_ADDRESS, value: "tls://$(CLUSTER)-scheduler:8786"}
        {{- include "stillery.tlsEnv" . | nindent 8 }}
        {{- range $name, $value := .Values.env }}
        - {name: {{ quote $name }}, value: {{ quote $value }}}
        {{- end }}
{{- end }}
{{- end }}
