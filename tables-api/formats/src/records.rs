//! An input's records, with the deletes among them marked.

use std::sync::Arc;

use arrow_array::{Array, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use arrow_select::nullif::nullif;

use crate::block::{Block, Cell, Cells, Column, Reader};
use crate::input::{Format, Input};
use crate::names::Names;
use crate::number::flag;
use crate::settings::{Marker, Settings};
use crate::{Result, invalid, typed};

pub struct Records {
    pub reader: Box<dyn Reader>,
    pub format: Format,
    settings: Arc<Settings>,
}

impl Records {
    pub fn open(input: &Input, settings: &Arc<Settings>) -> Result<Self> {
        Ok(Self { reader: input.reader(settings)?, format: input.format, settings: settings.clone() })
    }

    /// The marker's column is left empty, as is all of a delete record but its key and cursor.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let Some(mut block) = self.reader.next_block()? else { return Ok(None) };
        if self.settings.marker.is_none() && block.deletes.is_none() {
            return Ok(Some(block));
        }
        let names = Names::new(self.reader.headings().iter().map(|heading| heading.name.as_str()));
        if let Some(marker) = &self.settings.marker {
            match names.find(&marker.column).and_then(|position| block.columns.get_mut(position)) {
                Some(column) => block.deletes = Some(take_marks(column, &block.text, marker)?),
                // In JSON, only the delete records need have it.
                None if self.format == Format::Json => {}
                None => {
                    return Err(invalid!(
                        "the input has no column {}, which delete_column names",
                        marker.column
                    ));
                }
            }
        }
        block.deletes = block.deletes.take().filter(|deletes| deletes.count_set_bits() > 0);
        let Some(deletes) = block.deletes.clone() else { return Ok(Some(block)) };
        if self.settings.key.is_empty() {
            let place = block.places[deletes.set_indices().next().unwrap_or(0)];
            return Err(invalid!("{} {place} is a delete record, which needs a key", self.format.unit()));
        }
        let kept: Vec<usize> = self
            .settings
            .key
            .iter()
            .chain(&self.settings.cursor)
            .filter_map(|name| names.find(name))
            .collect();
        let mask = BooleanArray::new(deletes.clone(), None);
        for (_, column) in
            block.columns.iter_mut().enumerate().filter(|(position, _)| !kept.contains(position))
        {
            match column {
                Column::Cells(cells) => deletes.set_indices().for_each(|row| cells[row] = Cell::NULL),
                // These have no null buffer.
                Column::Typed(array) if matches!(array.data_type(), DataType::Null | DataType::Union(..)) => {
                }
                Column::Typed(array) => {
                    *array = nullif(&**array, &mask).map_err(|error| invalid!("{error}"))?
                }
            }
        }
        Ok(Some(block))
    }
}

fn take_marks(column: &mut Column, text: &str, marker: &Marker) -> Result<BooleanBuffer> {
    let is_mark = |value: Option<&str>| match (value.unwrap_or(""), &marker.value) {
        (value, Some(wanted)) => value.eq_ignore_ascii_case(wanted),
        (value, None) => !value.is_empty() && flag(value) != Some(false) && value.parse::<f64>() != Ok(0.0),
    };
    let marks = |cells: Cells<'_>| {
        BooleanBuffer::collect_bool(cells.cells.len(), |row| is_mark(cells.value(cells.cells[row])))
    };
    let deletes = match &*column {
        Column::Cells(cells) => marks(Cells { text, cells }),
        Column::Typed(array) => marks(typed::texts(&**array, &marker.column)?.view()),
    };
    *column = Column::Cells(vec![Cell::NULL; deletes.len()]);
    Ok(deletes)
}
