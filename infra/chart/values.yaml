images:
  cpu: stillery:cpu
  cuda: stillery:cuda
imagePullSecrets: []

# A Secret whose keys become the workers' environment, such as AWS_ACCESS_KEY_ID.
credentialsSecret: ""
# Or a service account that is bound to a cloud role.
serviceAccountName: ""
# Further variables for the workers, such as AWS_ENDPOINT_URL.
env: {}

# A Secret with ca.crt, tls.crt and tls.key. Without one, the chart makes RELEASE-tls.
tlsSecret: ""

scheduler:
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}

workers:
  gpu:
    replicas: 1
    # Each is a process that feeds the card, and takes up to 4 GB of the pod and of the card.
    # A card as fast as an H100 needs 8, with 16 cores and 32Gi.
    threads: 4
    resources:
      requests: {cpu: "6", memory: 16Gi}
      limits: {memory: 16Gi, nvidia.com/gpu: "1"}
    nodeSelector: {}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  cpu:
    replicas: 0
    threads: 4
    resources:
      requests: {cpu: "4", memory: 8Gi}
      limits: {memory: 8Gi}
    nodeSelector: {}
    tolerations: []

# Scales the GPU workers, or the CPU workers if workers.gpu.replicas is 0.
autoscaling:
  enabled: true
  minimum: 1
  maximum: 4

networkPolicy:
  # Who may submit work, and so run any code on the workers.
  clients:
    - podSelector:
        matchLabels: {stillery/client: "true"}
  # Who may ask the scheduler how many workers it wants.
  operator:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: dask-operator}
