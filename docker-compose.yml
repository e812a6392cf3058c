# Joiner on one machine, with a cluster of its own and simulated nodes. See docs/operations.md.
name: joiner

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-joiner: &joiner
  <<: *confined
  build: {context: ., dockerfile: deploy/Dockerfile, target: joiner}
  volumes: ["secrets:/run/joiner:ro"]

x-environment: &environment
  DATABASE_URL: postgresql://joiner@postgres:5432/joiner
  PGPASSFILE: /run/joiner/pgpass
  NATS_URL: nats://nats:4222
  NATS_USER: joiner
  NATS_PASSWORD_FILE: /run/joiner/credentials/nats-password
  KUBECONFIG: /run/joiner/kubeconfig
  FEATURE_GATES: ${FEATURE_GATES:-}

x-service: &service
  <<: *joiner
  restart: unless-stopped  # a service that loses its lease exits
  stop_grace_period: 20s
  environment: *environment
  depends_on:
    migrate: {condition: service_completed_successfully}
    nats: {condition: service_healthy}
    control-plane: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8081/readyz')"]
    interval: 10s
    start_period: 2m

services:
  # Random, and made at the first start.
  passwords:
    <<: *joiner
    entrypoint: [python, -m, services.cli.stack.compose]
    command: [passwords, /run/joiner]
    volumes: ["secrets:/run/joiner"]

  postgres:
    image: postgres:18-trixie
    restart: unless-stopped
    environment:
      POSTGRES_USER: joiner
      POSTGRES_PASSWORD_FILE: /run/joiner/credentials/postgres-password
    volumes: ["secrets:/run/joiner:ro", "postgres:/var/lib/postgresql"]
    depends_on: &passwords
      passwords: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=joiner]
      interval: 5s
      start_period: 1m

  nats:
    <<: *confined
    image: nats:2.9.25-alpine
    restart: unless-stopped
    user: "65532:65532"
    entrypoint: [nats-server]
    command: [--config=/run/joiner/nats.conf, --port=4222, --http_port=8222, --jetstream, --store_dir=/tmp]
    volumes: ["secrets:/run/joiner:ro"]
    depends_on: *passwords
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s

  control-plane:
    <<: *confined
    build: {context: ., dockerfile: deploy/Dockerfile, target: control-plane}
    restart: unless-stopped
    init: true
    entrypoint: [python, -m, services.cli.stack.compose]
    command: [control-plane, /var/lib/joiner, /run/joiner/kubeconfig, control-plane, "6443", 0.0.0.0]
    environment:
      KUBECONFIG: /run/joiner/kubeconfig
      KUBECACHEDIR: /tmp
    ports: ["127.0.0.1:6443:6443"]
    volumes: ["secrets:/run/joiner", "cluster:/var/lib/joiner"]
    depends_on: *passwords
    healthcheck:
      test: [CMD, kubectl, --kubeconfig=/run/joiner/kubeconfig, get, --raw=/readyz]
      interval: 5s
      start_period: 2m

  migrate:
    <<: *joiner
    command: [migrate]
    environment: *environment
    depends_on:
      postgres: {condition: service_healthy}

  watcher: {<<: *service, command: [run, watcher]}
  provisioner: {<<: *service, command: [run, provisioner]}
  nodeclaim-lifecycle: {<<: *service, command: [run, nodeclaim-lifecycle]}
  disruption: {<<: *service, command: [run, disruption]}
  termination: {<<: *service, command: [run, termination]}

  cloud-gateway:
    <<: *service
    command: [run, cloud-gateway]
    environment:
      <<: *environment
      SIMULATOR_STATE_PATH: /var/lib/joiner/simulator.db
    volumes: ["secrets:/run/joiner:ro", "cloud:/var/lib/joiner"]

  api:
    <<: *service
    command: [run, api]
    environment:
      <<: *environment
      API_BIND_ADDRESS: 0.0.0.0
      API_PORT: "8000"
    ports: ["127.0.0.1:8000:8000"]

volumes:
  secrets:
  postgres:
  cluster:
  cloud:
