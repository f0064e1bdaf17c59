"""After any mix of upserts, maintenance and crashes, the table holds each key's winning record.

`MODEL_SEEDS=17` runs one seed and `MODEL_SEEDS=100-199` many. `MODEL_STEPS` sets the length of a run. A seed
fixes the choices, but not the order of concurrent loads or the moments at which background jobs land.
"""

import os

import pytest

from harness.warehouse import Warehouse
from ingest.model import COLUMNS, Model
from ingest.target import MAX_SNAPSHOT_AGE, ONLY_ON_COMMAND, Target

FIRST, _, LAST = os.environ.get("MODEL_SEEDS", "1").partition("-")
STEPS = int(os.environ.get("MODEL_STEPS", "40"))
# Expiry after a background compaction would delete files under the engines that read them.
SETTINGS = {
    "on request": (ONLY_ON_COMMAND, {MAX_SNAPSHOT_AGE: "1"}),
    "in the background": ('[maintenance]\nquiet = "20ms"', {}),
}
ENDING = ["load", "ask_engines", "maintain", "crash", "load_at_once", "load", "ask_engines"]


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
@pytest.mark.parametrize("maintenance", SETTINGS)
def test_the_table_holds_the_models_rows(new_server, maintenance, version, seed):
    config, properties = SETTINGS[maintenance]
    lake = Warehouse(new_server(config=config))
    table = Target.create(lake, columns=COLUMNS, version=version, properties=properties)
    table.partition_by(kind="identity")
    model = Model(table, f"{maintenance} {version} {seed}")
    try:
        for name in ["load_at_once", *[None] * STEPS, *ENDING]:
            model.step(name)
    except Exception as failure:
        failure.add_note(f"MODEL_SEEDS={seed}, after these steps: {' '.join(model.steps)}")
        raise
