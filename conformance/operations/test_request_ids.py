import json
import re

import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.environment import REGION
from harness.warehouse import Warehouse


def in_xml(response):
    return re.search("<RequestId>(.*)</RequestId>", response.text)[1]


def in_aws_json(response):
    return response.json()["RequestId"]


def in_iceberg_error(response):
    assert response.json().keys() == {"error"}
    return response.json()["error"]["request_id"]


@pytest.mark.parametrize(
    ("service", "method", "path", "find"),
    [
        ("s3", "GET", "/absent/key", in_xml),
        ("sts", "POST", "/?Action=AssumeRole", in_xml),
        ("s3tables", "GET", "/buckets/absent", in_aws_json),
        ("glue", "POST", "/", in_aws_json),
        ("s3tables", "GET", "/iceberg/v1/absent/namespaces", in_iceberg_error),
        ("nunatak", "GET", "/_nunatak/v1/tables/absent.absent.absent", in_iceberg_error),
        ("glue", "POST", "/iceberg/v1/oauth/tokens", lambda response: response.json()["request_id"]),
    ],
    ids=["s3", "sts", "s3tables", "glue", "iceberg", "nunatak", "oauth"],
)
def test_an_error_has_the_id_of_its_header_and_its_line_in_the_log(server, service, method, path, find):
    request = AWSRequest(method, server.url + path)
    SigV4Auth(Credentials(server.access_key, server.secret_key), service, REGION).add_auth(request)
    response = requests.request(method, request.url, headers=dict(request.headers))
    request_id = response.headers["x-amz-request-id" if service == "s3" else "x-amzn-requestid"]
    assert (response.status_code // 100, find(response)) == (4, request_id)
    assert f'request_id="{request_id}"' in server.log_text()


@pytest.mark.parametrize("form", ["text", "json"])
def test_what_a_request_logs_on_its_way_carries_its_id(new_server, form):
    server = new_server(env={"NUNATAK_LOG_FORMAT": form})
    lake = Warehouse(server)
    lake.s3tables.put_table_bucket_metrics_configuration(tableBucketARN=lake.arn)
    request_id = lake.rest.send("GET", "namespaces/sales").headers["x-amzn-requestid"]
    line = [line for line in server.log_text().splitlines() if "table bucket request" in line][-1]
    found = json.loads(line)["request_id"] if form == "json" else re.search(r' request_id="(\w+)"$', line)[1]
    assert found == request_id
