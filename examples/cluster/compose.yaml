# PostgreSQL, Temporal, three workers and the HTTP API. Only the API is published, and only on loopback.
#
#   export POSTGRES_PASSWORD=... LEVIATH_API_TOKEN=... ANTHROPIC_API_KEY=...   # or put them in a .env file here
#   docker compose up --build --detach
#   docker compose exec front lev run coder --task "Write hello.py" --wait
#   docker compose up --detach --scale worker=10
name: leviath

x-password: &password ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}

x-leviath: &leviath
  build:
    context: ../..
    dockerfile: examples/cluster/Dockerfile
  init: true
  restart: unless-stopped
  volumes:
    - work:/work  # a run may move to any worker, so all of them must see its workdir
  depends_on:
    temporal-namespace:
      condition: service_completed_successfully

services:
  worker:
    <<: *leviath
    command: worker
    environment:
      PGPASSWORD: *password
      ANTHROPIC_API_KEY:  # provider keys go to the workers alone
      OPENAI_API_KEY:
    stop_grace_period: 90s  # time to hand its runs over
    deploy:
      replicas: 3

  front:
    <<: *leviath
    command: serve --host 0.0.0.0 --workdir-root /work
    environment:
      PGPASSWORD: *password
      LEVIATH_API_TOKEN: ${LEVIATH_API_TOKEN:?choose a token for the HTTP API}
    ports:
      - 127.0.0.1:3000:3000

  # One server holds leviath's database and Temporal's two.
  postgres:
    image: postgres:16
    command: postgres -c max_connections=300
    restart: unless-stopped
    environment:
      POSTGRES_USER: leviath
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username leviath
      interval: 2s
      retries: 60

  temporal-schema:
    image: &temporal-tools temporalio/admin-tools:1.30.1
    environment:
      SQL_PASSWORD: *password
    entrypoint: [sh, -euc]
    command:
      - |
        prepare() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u leviath --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    depends_on:
      postgres:
        condition: service_healthy

  temporal:
    image: temporalio/server:1.30.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: leviath
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - source: temporal
        target: /etc/temporal/dynamic.yaml
    healthcheck:
      test: nc -z localhost 7233
      interval: 2s
      retries: 60
    depends_on:
      temporal-schema:
        condition: service_completed_successfully

  temporal-namespace:
    image: *temporal-tools
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [sh, -euc]
    command:
      - |
        for attempt in $$(seq 30); do
          temporal operator namespace describe --namespace default && exit
          temporal operator namespace create --namespace default || true
          sleep 2
        done
        exit 1
    depends_on:
      temporal:
        condition: service_healthy

configs:
  temporal:
    content: |
      frontend.enableServerVersionCheck:
        - value: false

volumes:
  postgres:
  work:
