"""Creates one table through the S3 Tables API and one through Iceberg REST."""

import json

from examples.tpch.report import expect_equal, timed
from harness.aws_cli import aws
from harness.catalog import PlainRest
from harness.server import Server

WAREHOUSE = "lake"
MONEY = "decimal(15,2)"
LINEITEM = {
    "l_orderkey": "long",
    "l_partkey": "long",
    "l_suppkey": "long",
    "l_linenumber": "int",
    "l_quantity": MONEY,
    "l_extendedprice": MONEY,
    "l_discount": MONEY,
    "l_tax": MONEY,
    "l_returnflag": "string",
    "l_linestatus": "string",
    "l_shipdate": "date",
    "l_commitdate": "date",
    "l_receiptdate": "date",
    "l_shipinstruct": "string",
    "l_shipmode": "string",
    "l_comment": "string",
}
NATION = {"n_nationkey": "long", "n_name": "string", "n_regionkey": "long", "n_comment": "string"}


def create_tables(server: Server) -> None:
    with timed("aws s3tables create-table-bucket"):
        arn = aws(server, "s3tables", "create-table-bucket", "--name", WAREHOUSE)["arn"]
    namespace = ["--table-bucket-arn", arn, "--namespace", "tpch"]
    with timed("aws s3tables create-namespace"):
        aws(server, "s3tables", "create-namespace", *namespace)
    with timed("aws s3tables create-table: tpch.lineitem"):
        columns = [{"name": name, "type": kind} for name, kind in LINEITEM.items()]
        metadata = json.dumps({"iceberg": {"schema": {"fields": columns}}})
        table = ["--name", "lineitem", "--format", "ICEBERG", "--metadata", metadata]
        aws(server, "s3tables", "create-table", *namespace, *table)
    with timed("POST to the REST catalog: tpch.nation"):
        fields = [
            {"id": field_id, "name": name, "type": kind, "required": False}
            for field_id, (name, kind) in enumerate(NATION.items(), start=1)
        ]
        request = {"name": "nation", "schema": {"type": "struct", "fields": fields}}
        PlainRest(server, WAREHOUSE).post("namespaces/tpch/tables", request)

    listed = aws(server, "s3tables", "list-tables", *namespace)["tables"]
    expect_equal("the tables", sorted(table["name"] for table in listed), ["lineitem", "nation"])
