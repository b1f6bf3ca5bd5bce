# PostgreSQL, a Prefect server and a process worker. See docs/deployment.md.
# The passwords come from infra/.env. They go into URLs, so keep them to letters and digits.
name: evalstack

x-image: &image
  build: {context: .., dockerfile: infra/Dockerfile}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: evalstack
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in infra/.env}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    healthcheck:
      # Over TCP: while it creates the databases, it answers on its socket already.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, evalstack]
      interval: 5s
      retries: 20

  server:
    <<: *image
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set it in infra/.env}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://evalstack:${POSTGRES_PASSWORD:?Set it in infra/.env}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: /api
    ports: ["127.0.0.1:${PREFECT_PORT:-4200}:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 2m

  worker:
    <<: *image
    command: [prefect, worker, start, --pool, evalstack, --type, process]
    env_file:
      - {path: ../.env, required: false}  # providers' keys
    environment:
      PREFECT_API_URL: http://server:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set it in infra/.env}
      EVALSTACK_STORE: postgresql://evalstack:${POSTGRES_PASSWORD:?Set it in infra/.env}@postgres/evalstack
    volumes:
      - models:/home/evalstack/.cache
      # - /path/to/your/workspace:/workspace
    depends_on:
      server: {condition: service_healthy}

configs:
  databases:
    content: CREATE DATABASE prefect;

volumes:
  models:
  postgres:
