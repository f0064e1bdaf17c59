"""The language of `table erase --where`, judged by DuckDB's reading of the same text."""

import pytest

from maintenance.table import Table

COLUMNS = {"id": "long", "n": "int", "name": "string", "born": "date", "seen": "timestamp"}
ROWS = [
    {"id": 1, "n": -5, "name": "pat", "born": 0, "seen": 0},
    {"id": 2, "n": 0, "name": "o'neil", "born": 1, "seen": 1},
    {"id": 3, "n": 7, "name": "Paula", "born": 365, "seen": 86_400_000_000},
    {"id": 4},
    {"id": 5, "n": 7, "name": "p"},
]


@pytest.fixture
def table(lake):
    table = Table.create(lake, columns=COLUMNS)
    table.append(ROWS[:2])
    table.append(ROWS[2:])
    return table


@pytest.mark.parametrize(
    "where",
    [
        "n != 7",
        "n < 0 OR n >= 7",
        "n <= 0 and n > -5",
        "n IN (-5, 7)",
        "n NOT IN (-5, 7)",
        "n IS NULL",
        "born IS NOT NULL",
        "n BETWEEN -5 AND 0 AND id = 2",
        "name LIKE 'p%'",
        "name NOT LIKE 'p%'",
        "name = 'o''neil'",
        "NOT (n = 7 OR name = 'pat')",
        "id = 1 OR id = 2 AND n = 7",
        "born < '1970-01-02'",
        "seen > '1970-01-01 00:00:00'",
    ],
)
def test_exactly_the_rows_for_which_it_is_true_go(table, where):
    kept = [
        value for (value,) in table.query(f"SELECT id FROM {{table}} WHERE ({where}) IS NOT TRUE ORDER BY id")
    ]
    report = table.command("erase", "--where", where)
    assert (table.ids(), report["rows"]) == (kept, len(ROWS) - len(kept))


def test_a_bad_predicate_names_its_cause_and_changes_nothing(table):
    before = table.load(), table.stored()
    for where, cause in [
        ("absent = 1", "absent"),
        ("n = 'many'", "many"),
        ("born = '1970-13-01'", "1970-13-01"),
        ("n = 1 surplus", "surplus"),
        ("name LIKE '%p'", "LIKE"),
        ("n = NULL", "NULL"),
        ("name = 'open", ""),
        ("(n = 1", ""),
        ("n =", ""),
        ("", ""),
        ("(" * 20_000 + "n = 1", ""),
    ]:
        refusal = table.refusal("erase", "--where", where)
        assert refusal.strip() and cause in refusal, where
    assert (table.load(), table.stored()) == before
