"""CSV as people save it."""

import codecs
from datetime import date, datetime

import pytest

from ingest.target import names_place

PLAIN = [(1, "a"), (2, "b")]


def column_of(*values):
    """A file whose column `value` holds these. Its separator says nothing about commas or points."""
    return "id;value\n" + "".join(f"{number};{value}\n" for number, value in enumerate(values))


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_the_separator_is_found(table, separator):
    table.post('id~name\n1~"a,;\t|b"\n2~"say ""hi""\nthen go"\n'.replace("~", separator))
    assert table.tuples() == [(1, "a,;\t|b"), (2, 'say "hi"\nthen go')]


def test_commas_in_values_do_not_outvote_the_separator(table):
    table.post("id;name\n1;a,b,c\n2;d,e,f\n")
    assert table.tuples() == [(1, "a,b,c"), (2, "d,e,f")]


def test_a_stated_separator_is_obeyed(table):
    table.post("id:name\n1:a,b;c\n", delimiter=":")
    assert table.tuples() == [(1, "a,b;c")]


def test_one_column_needs_no_separator(table):
    table.post("name\nAda Lovelace\nAlan Turing\n")
    assert table.tuples() == [("Ada Lovelace",), ("Alan Turing",)]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("id,name\r\n1,a\r\n2,b\r\n", id="CRLF"),
        pytest.param("id,name\r1,a\r2,b\r", id="CR"),
        pytest.param("id,name\n1,a\n2,b", id="no last newline"),
        pytest.param('"id","name"\n"1","a"\n"2","b"\n', id="all quoted"),
        pytest.param("\n\nid,name\n\n1,a\n\n\n2,b\n\n", id="blank rows"),
        pytest.param("id,name\n1,a\n,\n2,b\n,\n", id="rows of separators"),
        pytest.param("Sales report\nExported by the till\n\nid,name\n1,a\n2,b\n", id="title rows"),
        pytest.param("Sales report,\n,\nid,name\n1,a\n2,b\n", id="title rows from a spreadsheet"),
    ],
)
def test_layouts(table, text):
    assert table.post(text)["records"] == 2
    assert (table.types(), table.tuples()) == ({"id": "long", "name": "string"}, PLAIN)


def test_the_header_line_can_be_stated(table):
    table.post("shop,north\nyear,this\nid,name\n1,a\n2,b\n", header="3")
    assert (list(table.types()), table.tuples()) == (["id", "name"], PLAIN)


def test_without_a_header_the_schema_names_the_columns(table):
    table.post("1,a\n2,b\n", header="none", schema="id long, name string")
    assert (list(table.types()), table.tuples()) == (["id", "name"], PLAIN)


def test_headers_and_keys_match_columns_whatever_their_case(new_table):
    table = new_table({"id": "long", "name": "string"})
    assert table.post("NAME,Id\nold,1\nb,2\n")["schema_changes"] == []
    assert table.post("ID,Name\n1,a\n", key="ID")["schema_changes"] == []
    assert (list(table.types()), table.tuples()) == (["id", "name"], PLAIN)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "cp1252"),
    ],
)
def test_the_encoding_is_found(table, mark, encoding):
    table.post(mark + "id;name\r\n1;Café crème à 5 €\r\n2;Müller und Söhne\r\n".encode(encoding))
    assert list(table.types()) == ["id", "name"]
    assert table.column("name") == ["Café crème à 5 €", "Müller und Söhne"]


@pytest.mark.parametrize(
    ("encoding", "name"), [("windows-1251", "Москва"), ("shift_jis", "東京"), ("utf-16le", "Zoë")]
)
def test_a_stated_encoding_is_obeyed(table, encoding, name):
    table.post(f"id,name\n1,{name}\n".encode(encoding), encoding=encoding)
    assert table.tuples() == [(1, name)]


def test_bytes_outside_the_stated_encoding_are_refused(table):
    assert "line 3" in table.refuse(b"id,name\n1,a\n2,caf\xe9\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("values", "options", "numbers"),
    [
        (["2,5", "-0,25", "3"], {}, [2.5, -0.25, 3]),
        (["1.234,56", "7"], {}, [1234.56, 7]),
        (["1,234.56", "7"], {}, [1234.56, 7]),
        (["1.234", "2,5"], {}, [1234, 2.5]),
        (["1.234", "2.5"], {}, [1.234, 2.5]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["1.234"], {"decimal": "."}, [1.234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1e3", "-2.5E-1"], {}, [1000, -0.25]),
    ],
    ids=str,
)
def test_numbers(table, values, options, numbers):
    table.post(column_of(*values), **options)
    assert table.column("value") == numbers


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-02-13",
        "2024/02/13",
        "13/02/2024",
        "02/13/2024",
        "2/13/2024",
        "13.02.2024",
        "13-Feb-2024",
        "13 February 2024",
        "Feb 13, 2024",
    ],
)
def test_date_spellings(table, spelling):
    table.post(column_of(spelling, spelling))
    assert table.column("value") == [date(2024, 2, 13)] * 2


@pytest.mark.parametrize(
    ("values", "options", "first"),
    [
        (["01/02/2024", "13/02/2024"], {}, date(2024, 2, 1)),
        (["01/02/2024", "02/13/2024"], {}, date(2024, 1, 2)),
        (["01/02/2024"], {"date_order": "dmy"}, date(2024, 2, 1)),
        (["01/02/2024"], {"date_order": "mdy"}, date(2024, 1, 2)),
        (["01/02/2024 10:30"], {"date_order": "dmy"}, datetime(2024, 2, 1, 10, 30)),
    ],
    ids=str,
)
def test_the_column_or_an_option_settles_the_order_of_day_and_month(table, values, options, first):
    table.post(column_of(*values), **options)
    assert table.column("value")[0] == first


@pytest.mark.parametrize("value", ["01/02/2024", "1.234", "1,234"])
def test_a_value_with_two_readings_is_refused(table, value):
    message = table.refuse(column_of(value))
    assert names_place(message, "value", 2), message


@pytest.mark.parametrize(("value", "options"), [("30/02/2024", {}), ("02/13/2024", {"date_order": "dmy"})])
def test_a_date_column_refuses_a_day_that_does_not_exist(new_table, value, options):
    message = new_table({"id": "long", "value": "date"}).refuse(column_of("2024-02-01", value), **options)
    assert names_place(message, "value", 3), message


@pytest.mark.parametrize("values", [["007", "123"], ["123", "00501"], ["0", "01"]], ids=str)
def test_leading_zeros_stay(table, values):
    table.post(column_of(*values))
    assert table.column("value") == values


def test_a_zero_by_itself_or_before_the_point_is_a_number(table):
    table.post("id,share\n0,0.5\n")
    assert table.types() == {"id": "long", "share": "double"}


def test_a_string_column_keeps_each_spelling(new_table):
    table, values = new_table({"id": "long", "value": "string"}), ["1.50", "01/02/2024", "1.234", "TRUE"]
    table.post(column_of(*values))
    assert table.column("value") == values


def test_only_an_empty_field_and_the_stated_text_are_null(new_table):
    text, plain, stated = "id,country,size\n1,NA,\n2,,5\n3,-,-\n", new_table(), new_table()
    plain.post(text)
    assert plain.tuples() == [(1, "NA", None), (2, None, "5"), (3, "-", "-")]
    stated.post(text, null="-")
    assert stated.tuples() == [(1, "NA", None), (2, None, 5), (3, None, None)]


def test_lines_are_counted_as_an_editor_shows_them(new_table):
    table = new_table({"id": "long", "note": "string", "amount": "long"})
    message = table.refuse('Report\n\nid,note,amount\n1,"two\nlines",5\n\n2,fine,plenty\n')
    assert names_place(message, "amount", 7), message


def test_a_row_with_more_fields_than_the_header_is_refused(table):
    assert "line 5" in table.refuse("id,name\n1,a\n2,b\n3,c\n4,d,surplus\n5,e\n")


def test_a_quote_that_never_closes_is_refused(table):
    assert "line 3" in table.refuse('id,name\n1,a\n2,"b\n3,c\n')
