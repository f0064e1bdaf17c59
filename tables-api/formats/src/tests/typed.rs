use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, DictionaryArray, Float32Array, Int16Array, Int64Array, ListArray, RecordBatch,
    TimestampMillisecondArray,
};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;

use super::{assert_refused, gzip, load, table};

/// As Parquet, as an Arrow file and as an Arrow stream.
fn encodings(columns: Vec<(&str, ArrayRef)>) -> [Vec<u8>; 3] {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    parquet.write(&batch).unwrap();
    file.write(&batch).unwrap();
    stream.write(&batch).unwrap();
    [parquet.into_inner().unwrap(), file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

#[test]
fn typed_inputs_keep_their_meaning() {
    let lists = [Some(vec![Some(1), None]), None];
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("n", Arc::new(Int16Array::from(vec![1, 2]))),
        ("x", Arc::new(Float32Array::from(vec![Some(0.5), None]))),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![1, 2]).with_timezone("+02:00"))),
        ("word", Arc::new(["007", "007"].into_iter().collect::<DictionaryArray<Int32Type>>())),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    let table = table("n decimal(3, 1), list list<long>");
    for input in encodings(columns) {
        for loaded in [load(&input, "{}", None), load(gzip(&input), "{}", None)] {
            assert_eq!(loaded.columns(), "n long, x double, at timestamptz, word string, list string");
            assert_eq!(loaded.rows, ["1|0.5|1000|007|[1,null]", "2|null|2000|007|null"]);
        }
        assert_eq!(load(&input, "{}", Some(&table)).rows[0], "1.0|[1, null]|0.5|1000|007");
        assert_refused(&input[..input.len() - 20], "{}", None, "");
    }
}

#[test]
fn typed_inputs_widen_by_type_and_name_a_misfit_s_row() {
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    for input in encodings(vec![("n", numbers)]) {
        assert_eq!(load(&input, "{}", Some(&table("n int"))).changes, ["widened n from int to long"]);
        assert_refused(&input, "{}", Some(&table("n boolean")), "row 2, column n");
    }
}
