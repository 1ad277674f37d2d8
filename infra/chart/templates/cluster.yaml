apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stillery.labels" . | nindent 4 }}
spec:
  worker: {{- include "stillery.workers" (list . (include "stillery.mainKind" .)) | nindent 4 }}
  scheduler:
    spec:
      {{- include "stillery.pod" . | nindent 6 }}
      containers:
        - name: scheduler
          image: {{ .Values.images.cpu | quote }}
          args: [dask, scheduler, --protocol, tls, --no-dashboard, --preload, stillery.runtime.tls]
          resources: {{ toJson .Values.scheduler.resources }}
          {{- include "stillery.container" . | nindent 10 }}
          env:
            {{- include "stillery.tlsEnv" . | nindent 12 }}
            # The operator has no certificate, so it scales through the HTTP API.
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: '["distributed.http.health", "distributed.http.scheduler.api"]'
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: {{ .Release.Name | quote }}
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
