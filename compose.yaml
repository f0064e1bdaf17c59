# Choose a key pair, in the environment or in a .env file beside this one:
#
#   export NUNATAK_ACCESS_KEY=admin NUNATAK_SECRET_KEY=$(openssl rand -hex 20)
#   docker compose up --detach                      # the server, on 127.0.0.1:9000
#   docker compose --profile spark run --rm spark   # a Spark SQL prompt on the table bucket `default`
#
# A cluster for trials, in place of the single server. Keep both values: its volumes are useless without them.
#
#   export NUNATAK_MASTER_KEY=$(openssl rand -hex 32) NUNATAK_BACK_END_PASSWORD=$(openssl rand -hex 20)
#   docker compose --profile cluster up --detach proxy   # two nodes, behind 127.0.0.1:9100
name: nunatak

x-root-keys: &root-keys
  NUNATAK_ACCESS_KEY: ${NUNATAK_ACCESS_KEY:?choose the root access key}
  NUNATAK_SECRET_KEY: ${NUNATAK_SECRET_KEY:?choose the root secret key}

x-node: &node
  profiles: [cluster]
  build: .
  environment:
    <<: *root-keys
    NUNATAK_CONFIG: /etc/nunatak/cluster.toml
  configs:
    - { source: cluster, target: /etc/nunatak/cluster.toml }
    - { source: master-key, target: /etc/nunatak/master.key }
  depends_on:
    postgres:
      condition: service_healthy
    objects:
      condition: service_healthy
  restart: unless-stopped

services:
  nunatak:
    build: .
    environment: *root-keys
    ports:
      - 127.0.0.1:9000:9000
    volumes:
      - data:/data
    restart: unless-stopped

  spark:
    profiles: [spark]
    image: apache/spark:4.1.4
    depends_on:
      nunatak:
        condition: service_healthy
    stdin_open: true
    tty: true
    entrypoint:
      - /opt/spark/bin/spark-sql
      - --packages=org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0,org.apache.iceberg:iceberg-aws-bundle:1.12.0
      # The image's user has no home folder for downloaded jars.
      - --conf=spark.jars.ivy=/tmp/ivy
      - --conf=spark.sql.extensions=org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions
      - --conf=spark.sql.defaultCatalog=lake
      - --conf=spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog
      - --conf=spark.sql.catalog.lake.type=rest
      - --conf=spark.sql.catalog.lake.uri=http://nunatak:9000/iceberg
      - --conf=spark.sql.catalog.lake.credential=${NUNATAK_ACCESS_KEY}:${NUNATAK_SECRET_KEY}

  postgres:
    profiles: [cluster]
    image: postgres:17
    environment:
      POSTGRES_USER: nunatak
      # No default is given, and both back ends refuse to start with an empty password.
      POSTGRES_PASSWORD: ${NUNATAK_BACK_END_PASSWORD:-}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=nunatak]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

  objects:
    profiles: [cluster]
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    # On a single drive, a folder is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/lake && exec minio server /data]
    environment:
      MINIO_ROOT_USER: nunatak
      MINIO_ROOT_PASSWORD: ${NUNATAK_BACK_END_PASSWORD:-}
      MINIO_BROWSER: "off"
      MINIO_CALLHOME_ENABLE: "off"
      MINIO_UPDATE: "off"
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30
    volumes:
      - objects:/data
    restart: unless-stopped

  node-1: *node
  node-2: *node

  proxy:
    profiles: [cluster]
    image: nginx:1.28
    configs:
      - { source: proxy, target: /etc/nginx/conf.d/default.conf }
    depends_on:
      node-1:
        condition: service_healthy
      node-2:
        condition: service_healthy
    ports:
      - 127.0.0.1:9100:9000
    restart: unless-stopped

configs:
  master-key:
    content: |
      ${NUNATAK_MASTER_KEY:-}
  cluster:
    content: |
      master_key_file = "/etc/nunatak/master.key"

      [cluster]
      metadata = "postgres://nunatak:${NUNATAK_BACK_END_PASSWORD:-}@postgres/nunatak?sslmode=disable"
      objects.url = "s3://lake"

      [cluster.objects.options]
      endpoint = "http://objects:9000"
      allow_http = "true"
      region = "us-east-1"
      access_key_id = "nunatak"
      secret_access_key = "${NUNATAK_BACK_END_PASSWORD:-}"
  proxy:
    content: |
      upstream nodes {
        server node-1:9000;
        server node-2:9000;
        keepalive 64;
      }
      server {
        listen 9000;
        client_max_body_size 0;
        # Names of user metadata may have underscores, and signatures cover them.
        ignore_invalid_headers off;
        location / {
          proxy_pass http://nodes;
          proxy_http_version 1.1;
          proxy_set_header Host $$http_host;
          proxy_set_header Connection "";
          proxy_request_buffering off;
          proxy_buffering off;
          proxy_read_timeout 1h;
        }
      }

volumes:
  data:
  objects:
  postgres:
