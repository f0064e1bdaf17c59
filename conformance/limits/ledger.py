"""The rows of docs/limits.md that have no case in this folder's tables, by their first cell."""

TRIED_ELSEWHERE: dict[str, dict[str, list[str]]] = {
    "conformance/limits/test_overload.py": {
        "test_a_connection_beyond_the_limit_waits_until_another_ends": ["Open connections"],
        "test_requests_beyond_the_limit_are_refused_and_a_commit_gets_500": ["Requests in flight"],
        "test_many_unread_downloads_are_told_to_slow_down": ["Memory of bodies over 128 KiB"],
        "test_a_setting_out_of_range_stops_the_start": ["Duration in the settings"],
    },
    "conformance/limits/test_full_disk.py": {
        "test_clients_fill_the_disk_and_make_room_by_deleting": ["Free space that new content leaves"],
    },
    "conformance/limits/test_stalls.py": {
        "test_a_connection_that_sends_no_whole_request_is_closed": ["Wait for headers or a TLS handshake"],
        "test_a_sender_that_stops_gets_a_timeout_and_stores_nothing": ["Silence within a body"],
        "test_a_sender_that_trickles_gets_a_timeout": ["Slowest upload"],
        "test_a_reader_that_stops_is_cut_off": ["An answer left unread"],
        "test_the_unread_body_of_a_refused_request_is_not_waited_for": [
            "Unread body of a refused S3 request"
        ],
        "test_a_stop_cuts_off_a_request_after_thirty_seconds": ["Requests in flight at a stop"],
        "test_a_silent_webhook_is_called_again_after_thirty_seconds": ["Wait for a webhook"],
        "test_a_refused_load_is_read_only_so_far": ["Unread body of a refused load or replica's file"],
    },
    "conformance/s3/test_signatures.py": {
        "test_clocks_may_differ_by_fifteen_minutes": ["Clock skew"],
    },
    "conformance/s3/test_limits.py": {
        "test_a_body_over_5_gib_is_refused_before_it_is_sent": ["One PUT, POST or part"],
        "test_part_numbers_run_from_1_to_10000": ["Part number"],
        "test_every_part_but_the_last_has_at_least_5_mib": ["Each part but the last"],
        "test_a_listing_and_a_batch_delete_hold_at_most_1000_keys": [
            "Page of keys, versions, uploads or parts",
            "Keys in DeleteObjects",
        ],
    },
    "gateway/store/tests/store/events.rs": {
        "a_full_queue_loses_its_oldest_events_and_a_refused_one_keeps_its_sequencer": [
            "Undelivered events of a webhook"
        ],
    },
    "conformance/replication/test_buckets.py": {
        "test_what_is_wrong_or_not_built_is_refused": ["Replication destinations of a bucket"],
    },
    "conformance/tiers/test_intelligent_tiering.py": {
        "test_a_bucket_has_at_most_100_configurations": ["Intelligent-Tiering configurations"],
    },
    "conformance/tiers/test_outages.py": {
        "test_a_silent_tier_gives_503_after_ten_seconds_and_holds_up_nothing_else": [
            "Wait for a tier or a mount's source"
        ],
    },
    "conformance/cluster/test_object_storage.py": {
        "test_a_store_that_never_answers_is_given_up_on": ["Wait for the store"],
    },
    "tables-api/files/src/rows/tests.rs": {
        "a_sort_of_more_runs_than_one_merge_takes_keeps_every_live_row_in_order": [
            "Runs that a sort merges at once"
        ],
    },
    "conformance/replication/test_tables.py": {
        "test_a_configuration_is_kept_under_its_version_token": [
            "Rules of a configuration; destinations of a rule"
        ],
    },
    "conformance/plugins/test_misbehaving.py": {
        "test_an_upload_is_refused_with_its_cause": ["Module", "Function"],
        "test_a_fault_fails_its_call_alone": ["Instance", "Fuel for a call of up to 1024 rows"],
        "test_strings_that_come_back_are_checked": ["One result"],
    },
    "conformance/cluster/test_nodes.py": {
        "test_a_namespace_too_long_for_the_index_is_refused": ["A namespace's levels together"],
    },
    "conformance/operations/test_metrics.py": {
        "test_only_a_hundred_table_buckets_can_have_metrics": ["Table buckets with a metrics configuration"],
    },
    "conformance/console/test_routes.py": {
        "test_a_preview_is_bounded_and_says_what_it_left_out": [
            "Rows of a preview or a sample",
            "Its columns",
        ],
        "test_values_read_alike_in_a_file_and_in_a_table": ["One of its cells"],
    },
}
"""By file and test. Most of these run under no cap on memory."""

NOT_TRIED = [
    "Object",
    "Attempts at a copy whose source keeps changing",
    "Attempts at a contended change",
    "Age of an event that a webhook refuses",
    "Keys in flight to one destination",
    "Wait for a replication destination",
    "Moves into one tier at once",
    "Reads noted and not yet stored",
    "Objects that one check of the capacity pushes down",
    "Entries of one mounted folder, or source keys for one page",
    "Requests that wait for a store that is down",
    "Memory of one upload",
    "Chunks in the cache",
    "Chunks fetched ahead",
    "Bodies that one node lists as being read",
    "Attempts at a commit's pointer swap",
    "Life of an idempotency key",
    "Plan of a scan",
    "Row of an Avro or ORC file, deletion vector",
    "Identity partition of a `fixed` column, from Iceberg's Java library 1.12",
    "Nesting of columns",
    "Row group and bloom filter that compaction writes",
    "Inputs of one rewrite",
    "One compaction commit",
    "Keys of equality deletes in memory",
    "Passes over a group with files that fail halfway",
    "Reasons in a job's status, obstacles of an erasure",
    "Imported files that an erasure remembers",
    "Signs of writers",
    "Life of a load's idempotency key",
    "One shared commit",
    "Races that a load may lose",
    "Keys that wait for a watch",
    "Footer of a pulled or replicated Puffin file",
    "Wait for the source",
    "Attempts at a table whose files vanish",
    "Tables being sent at once; files in flight for each replica",
    "Wait for the remote",
    "Fresh starts of a pass whose files vanish",
    "Pause after a failed pass",
    "Earlier metadata files of a replica",
    "Exact bounds of a key",
    "Groups on which a plugin fails in one pass",
    "Connections of a node to PostgreSQL",
    "Key in PostgreSQL",
    "One group of commits",
    "Wait for a read, a lock, or a place in a group",
    "Wait for a commit's answer",
    "Wait for a table's turn",
    "Signs of writers that a node passes on",
    "Report of a pull",
    "Shared bodies that a check remembers",
    "Silence of a backup command",
    "Catalog rows replaced while a backup reads them",
    "Wait of the catalog's commits for a backup or a check",
    "Large bodies that a backup or a restore copies at once",
    "Metadata files that a rebuild tries for a table",
    "A scrape's wait for a census, and for the tiers' traffic",
    "Entries waiting for the audit log",
    "Resource or version id in the audit log",
    "Data files read for a sample",
    "Preview of text",
    "Preview of an image",
    "Commits waiting for a metadata store",
    "One synced batch",
    "One scan of a metadata store",
    "Key in an embedded metadata store",
    "Object index",
    "Catalog",
]
"""No test goes beyond these."""
