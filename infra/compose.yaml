# The whole stack on one machine. `make infra/.env` makes its passwords. See docs/deployment.md.
name: stillery

x-storage: &storage
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run make infra/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make infra/.env}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-archive: &archive
  type: bind
  source: ${ARCHIVE:?set ARCHIVE in infra/.env to the folder of photos}
  target: /archive
  read_only: true

x-build: &build
  context: ..
  dockerfile: containers/Dockerfile
  args:
    MODELS: ${MODELS:-}

x-cpu: &cpu
  build: {<<: *build, target: cpu}
  restart: unless-stopped
  init: true

x-worker: &worker
  <<: *cpu
  environment:
    <<: *storage
    DASK_SCHEDULER_ADDRESS: tcp://dask-scheduler:8786
  volumes: [*archive, "models:/opt/models"]
  depends_on: [dask-scheduler]

x-airflow: &airflow
  build: {<<: *build, target: airflow}
  restart: unless-stopped
  init: true
  environment: &airflow-environment
    <<: *storage
    STILLERY_ARCHIVES: /etc/stillery/archives.toml
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run make infra/.env}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run make infra/.env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run make infra/.env}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run make infra/.env}@postgres/airflow
  volumes:
    - *archive
    - ./archives.toml:/etc/stillery/archives.toml:ro
    - airflow:/home/stillery
  networks: [default, database]
  depends_on:
    airflow-migrate: {condition: service_completed_successfully}
    s3-bucket: {condition: service_completed_successfully}

services:
  postgres:
    image: docker.io/library/postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make infra/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 20

  s3:
    image: docker.io/chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, volume and filer ask for no keys, so they stay on the container's loopback.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -master.telemetry=false,
      -master.volumeSizeLimitMB=1024, -volume.max=0, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    environment: *storage
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]

  s3-bucket:
    <<: *cpu
    restart: on-failure
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('stillery', exist_ok=True)"]
    environment: *storage
    depends_on: [s3]

  # It runs anyone's code, so it has no port on the host.
  dask-scheduler:
    <<: *cpu
    command: [dask, scheduler, --no-dashboard]

  cpu-worker:
    <<: *worker
    profiles: [cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {<<: *build, target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu, compute, utility, video]}]

  airflow-migrate:
    <<: *airflow
    restart: "no"
    command: [airflow, db, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  airflow-api:
    <<: *airflow
    command:
      - sh
      - -c
      - >-
        printf '{"admin": "%s"}' "$$PASSWORD" > /tmp/passwords.json && exec airflow api-server
    environment:
      <<: *airflow-environment
      PASSWORD: ${AIRFLOW_PASSWORD:?run make infra/.env}
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /tmp/passwords.json
    ports: ["127.0.0.1:8080:8080"]

  airflow-scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

networks:
  database: {internal: true}

volumes:
  airflow:
  models:
  postgres:
  s3:
