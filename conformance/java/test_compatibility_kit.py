"""Apache Iceberg's REST compatibility kit. Each of its cases is a subtest; `pytest -v` lists them.

Each suite runs as published. The cases that need a local folder, or a feature that the kit has no
setting for, then run again through the subclasses in CompatibilityKit.java, and must pass there.
"""

import subprocess

import pytest

from harness.catalog import catalog_properties
from harness.environment import isolated_environment
from harness.tools import jars
from java.jvm import java_command, pyspark_jars

SETTINGS = {
    "rck.requires-namespace-create": "true",
    "rck.supports-serverside-retry": "true",
    "rck.supports-names-with-dot": "true",
    "rck.overrides-requested-location": "false",
}

# Why a case does not pass as published: its outcome, and words that its cause must contain.
ASKS_FOR_A_LOCAL_FOLDER = ("FAILED", "file:")
FEATURE_HAS_NO_SETTING = ("ABORTED", "")
NEEDS_THE_EMPTY_NAMESPACE = ("ABORTED", "empty namespace")
MOVES_METADATA_ON_THE_LOCAL_DISK = ("FAILED", "java.nio.file.NoSuchFileException")
DISABLED_BY_THE_KIT = ("DISABLED", "RESTServerExtension")

CASE_COUNT = {"tables": 106, "views": 51}
RUN_AGAIN = {
    "tables": {
        "testCompleteCreateTable": ASKS_FOR_A_LOCAL_FOLDER,
        "testCreateTableWithDefaultColumnValue": ASKS_FOR_A_LOCAL_FOLDER,
        "testLoadTable": ASKS_FOR_A_LOCAL_FOLDER,
        "testCompleteCreateTransaction": ASKS_FOR_A_LOCAL_FOLDER,
        "testCompleteCreateTransactionMultipleSchemas": ASKS_FOR_A_LOCAL_FOLDER,
        "testCompleteCreateTransactionV2": ASKS_FOR_A_LOCAL_FOLDER,
        "testCompleteCreateOrReplaceTransactionCreate": ASKS_FOR_A_LOCAL_FOLDER,
        "testCompleteCreateOrReplaceTransactionReplace": ASKS_FOR_A_LOCAL_FOLDER,
        "testCompleteReplaceTransaction": ASKS_FOR_A_LOCAL_FOLDER,
        "testDropNamespaceWithNestedNamespace": FEATURE_HAS_NO_SETTING,
        "testListNestedNamespaces": FEATURE_HAS_NO_SETTING,
        "testNamespaceWithSlash": FEATURE_HAS_NO_SETTING,
        "testTableNameWithSlash": FEATURE_HAS_NO_SETTING,
    },
    "views": {
        "completeCreateView": ASKS_FOR_A_LOCAL_FOLDER,
        "createViewWithCustomMetadataLocation": ASKS_FOR_A_LOCAL_FOLDER,
        "createAndReplaceViewWithLocation": ASKS_FOR_A_LOCAL_FOLDER,
        "updateViewLocation": ASKS_FOR_A_LOCAL_FOLDER,
    },
}
CANNOT_APPLY = {
    "tables": {
        "listNamespacesWithEmptyNamespace": NEEDS_THE_EMPTY_NAMESPACE,
        "createAndDropEmptyNamespace": NEEDS_THE_EMPTY_NAMESPACE,
        "namespacePropertiesOnEmptyNamespace": NEEDS_THE_EMPTY_NAMESPACE,
        "listTablesInEmptyNamespace": NEEDS_THE_EMPTY_NAMESPACE,
        "testLoadTableWithMissingMetadataFile": MOVES_METADATA_ON_THE_LOCAL_DISK,
        "createTableInUniqueLocation": DISABLED_BY_THE_KIT,
    },
    "views": {"listViewsInEmptyNamespace": NEEDS_THE_EMPTY_NAMESPACE},
}


@pytest.fixture
def run_kit(new_server):
    """The kit commits data files that it never writes, so the server's check of files is off."""
    server = new_server(config="[catalog]\ncheck_files = false\n")
    server.client("s3tables").create_table_bucket(name="kit")
    env = {f"CATALOG_{key.upper()}": value for key, value in catalog_properties(server, "kit").items()}
    command = java_command(
        "CompatibilityKit.java",
        [*jars("kit"), *pyspark_jars("hadoop-client-*")],
        *(f"-D{key}={value}" for key, value in SETTINGS.items()),
    )

    def run(*arguments):
        output = subprocess.check_output([*command, *arguments], env=isolated_environment() | env, text=True)
        return [line.split("\t") for line in output.splitlines()]

    return run


@pytest.mark.parametrize("suite", CASE_COUNT)
def test_the_suite_as_published(run_kit, subtests, suite):
    results = run_kit(suite)
    exceptions = RUN_AGAIN[suite] | CANNOT_APPLY[suite]
    for name, outcome, cause in results:
        with subtests.test(name):
            expected, words = exceptions.get(name, ("SUCCESSFUL", ""))
            assert outcome == expected, cause
            assert words in cause
    assert exceptions.keys() <= {name for name, _, _ in results}
    assert len(results) == CASE_COUNT[suite]


@pytest.mark.parametrize("suite", RUN_AGAIN)
def test_the_remaining_cases_with_s3_locations_and_every_feature(run_kit, subtests, suite):
    results = run_kit(f"{suite}-on-s3", *RUN_AGAIN[suite])
    for name, outcome, cause in results:
        with subtests.test(name):
            assert outcome == "SUCCESSFUL", cause
    assert {name for name, _, _ in results} == RUN_AGAIN[suite].keys()
