# Choose a key pair, in the environment or in a .env file beside this one:
#
#   export NUNATAK_ACCESS_KEY=admin NUNATAK_SECRET_KEY=$(openssl rand -hex 20)
#   docker compose up --detach                      # the server, on 127.0.0.1:9000
#   docker compose --profile spark run --rm spark   # a Spark SQL prompt on the table bucket `default`
name: nunatak

services:
  nunatak:
    build: .
    environment:
      NUNATAK_ACCESS_KEY: ${NUNATAK_ACCESS_KEY:?choose the root access key}
      NUNATAK_SECRET_KEY: ${NUNATAK_SECRET_KEY:?choose the root secret key}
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

volumes:
  data:
