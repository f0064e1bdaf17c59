"""After any mix of writes, maintenance and crashes, every retained snapshot holds the model's rows.

`MODEL_SEEDS=17` runs one seed and `MODEL_SEEDS=100-199` many. `MODEL_STEPS` sets the length of a run. A seed
fixes the choices, but not the moments at which background jobs and kills land.
"""

import os

import pytest

from harness.warehouse import Warehouse
from maintenance.model import COLUMNS, Model
from maintenance.table import Table

FIRST, _, LAST = os.environ.get("MODEL_SEEDS", "1-2").partition("-")
STEPS = int(os.environ.get("MODEL_STEPS", "60"))
DAY = 0.1
ORPHAN_DAYS = 3 + 10
SERVERS = {
    "on request": {"config": '[maintenance]\nquiet = "1h"'},
    "in the background": {
        "config": '[maintenance]\nquiet = "20ms"',
        "env": {"NUNATAK_DAY": f"{DAY * 1000:g}ms"},
    },
}


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
@pytest.mark.parametrize("mode", SERVERS)
def test_every_snapshot_holds_the_models_rows(new_server, mode, version, seed):
    options = SERVERS[mode]
    table = Table.create(Warehouse(new_server(**options)), columns=COLUMNS, version=version)
    orphan_life = ORPHAN_DAYS * (DAY if "env" in options else 86_400)
    model = Model(table, f"{mode} {version} {seed}", orphan_life)
    try:
        for _ in range(STEPS):
            model.step()
        for name in ("append", "delete_by_position", "maintain"):
            model.step(name)
        assert model.made_by_server
        assert table.delete_files() == []
        table.command("pause")
        assert table.query("SELECT * FROM {table} ORDER BY serial") == model.current_rows()
    except Exception as failure:
        failure.add_note(f"MODEL_SEEDS={seed}, after these steps: {' '.join(model.steps)}")
        raise
