# A gateway with its Postgres and Redis, on one machine. See docs/deploy.md.
name: memward

x-logging: &logging
  driver: json-file
  options: { max-size: 20m, max-file: "5" }

x-memward: &memward
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  # Further settings. They cannot come from .env, which would hand the gateway every password.
  env_file:
    - path: memward.env
      required: false
  # Process 1 ignores a signal that it has no handler for, and memward has none until it listens.
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["models:/var/cache/memward"]
  networks: [default, stores]
  logging: *logging

x-gateway-environment: &gateway-environment
  MEMWARD_DATABASE_URL: postgres://memward_gateway:${GATEWAY_PASSWORD:?run deploy/make-env.sh}@postgres:5432/memward
  MEMWARD_REDIS_URL: redis://:${REDIS_PASSWORD:?run deploy/make-env.sh}@redis:6379
  MEMWARD_SECRET_KEYS: ${MEMWARD_SECRET_KEYS:?run deploy/make-env.sh}

services:
  gateway:
    <<: *memward
    command: [serve]
    environment: *gateway-environment
    ports: ["${PUBLISH:-127.0.0.1:4000}:4000"]
    depends_on:
      migrate: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    restart: unless-stopped
    # Answering the requests in flight takes at most about 40 seconds.
    stop_grace_period: 45s
    # Above MEMWARD_MAX_CONNECTIONS, which the engine's default may not be.
    ulimits: { nofile: 16384 }

  # Runs once at each `up`. Other commands that need the owner run here too:
  # docker compose run --rm migrate org receipts
  migrate:
    <<: *memward
    command: [migrate]
    environment:
      <<: *gateway-environment
      MEMWARD_ADMIN_DATABASE_URL: postgres://memward_owner:${OWNER_PASSWORD:?run deploy/make-env.sh}@postgres:5432/memward
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck: { disable: true }

  postgres:
    image: pgvector/pgvector:0.8.6-pg16-trixie
    command:
      - postgres
      # The tuning of `memward dev`.
      - --shared_buffers=256MB
      - --work_mem=16MB
      - --maintenance_work_mem=256MB
      - --random_page_cost=1.1
      - --jit=off
      # These keep memory text out of the log.
      - --log_parameter_max_length=0
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env.sh}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256 --data-checksums
      OWNER_PASSWORD: ${OWNER_PASSWORD:?run deploy/make-env.sh}
    configs:
      - source: create-database
        target: /docker-entrypoint-initdb.d/memward.sql
    # The images of Postgres 18 and later need /var/lib/postgresql here instead.
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]
    # A parallel index build takes maintenance_work_mem from here, and the default is 64 MB.
    shm_size: 512mb
    healthcheck:
      # Over TCP, because the server that the image runs during its set-up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 5s
      timeout: 5s
      start_period: 2m
    restart: unless-stopped
    stop_grace_period: 1m
    logging: *logging

  redis:
    image: redis:7.4
    # The image leaves root by itself only if the command is `redis-server`.
    user: redis
    # The settings go through standard input, to keep the password off the command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass "$$REDISCLI_AUTH"
        maxmemory 256mb
        maxmemory-policy allkeys-lru
        save ""
        END
    environment:
      # Under this name redis-cli finds it too.
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-env.sh}
    read_only: true
    # Nothing is saved. This only keeps the image from making a volume at each `up`.
    tmpfs: [/data]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks: [stores]
    healthcheck:
      # redis-cli exits with 0 even if it is refused.
      test: [CMD-SHELL, redis-cli ping | grep -qx PONG]
      interval: 5s
      timeout: 5s
    restart: unless-stopped
    logging: *logging

configs:
  # The image runs this with psql, only while its volume is empty.
  create-database:
    content: |
      \getenv password OWNER_PASSWORD
      CREATE ROLE memward_owner LOGIN CREATEROLE PASSWORD :'password';
      CREATE DATABASE memward OWNER memward_owner;
      \connect memward
      CREATE EXTENSION vector;

networks:
  stores:
    internal: true

volumes:
  models:
  postgres:
