# PULSE990_LOGIN=user:password POSTGRES_PASSWORD=... docker compose -f deployments/compose.yaml up
name: pulse990

x-pulse990: &pulse990
  build:
    context: ..
    dockerfile: deployments/Dockerfile
  init: true
  restart: unless-stopped

x-client: &client
  <<: *pulse990
  environment:
    PREFECT_API_URL: http://server:4200/api
    PREFECT_API_AUTH_STRING: ${PULSE990_LOGIN:?set it to user:password}
  volumes:
    - home:/data
  depends_on:
    server:
      condition: service_healthy

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one of letters and digits}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, prefect]
      interval: 5s

  server:
    <<: *pulse990
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@database:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PULSE990_LOGIN}
      PREFECT_UI_API_URL: /api
      PREFECT_UI_STATIC_DIRECTORY: /tmp/prefect-ui
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      database:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 4200))"]
      interval: 5s
      start_period: 2m

  # Registers the deployments, keeps their forms and schedule current, and serves the reports.
  deployments:
    <<: *client
    command: [pulse990, serve, --pool, pulse990, --host, 0.0.0.0, --port, "4201"]
    ports:
      - 127.0.0.1:4201:4201

  worker:
    <<: *client
    command: [prefect, worker, start, --pool, pulse990, --type, process]

volumes:
  database:
  home:
