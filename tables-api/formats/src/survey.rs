//! The first pass over an input, or over its first rows.

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;

use crate::block::{Block, Cells, Column, Heading};
use crate::draft::{Draft, is_unknown, primitive_of};
use crate::input::Input;
use crate::limits::SAMPLE_BYTES;
use crate::profile::{Goal, Profile};
use crate::records::Records;
use crate::settings::Settings;
use crate::{Inference, Result, RowError, typed};

/// Below this, handing columns to other threads costs more than it saves.
pub const PARALLEL_CELLS: usize = 16_384;

pub struct Survey {
    pub headings: Vec<Heading>,
    pub profiles: Vec<Profile>,
    pub has_records: bool,
    /// Some record is not a delete.
    pub has_rows: bool,
    /// Every record has been seen.
    pub is_whole: bool,
    /// The input from its start: these blocks, and then those of `records` if it `has_more`.
    pub blocks: VecDeque<Block>,
    pub records: Records,
    pub has_more: bool,
}

impl Survey {
    pub fn take(
        input: &mut Input,
        settings: &Arc<Settings>,
        draft: &Draft,
        inference: Inference,
    ) -> Result<Self> {
        match Self::run(input, settings, draft, inference) {
            Err(RowError::Atypical) => {
                input.guess_encoding()?;
                Self::run(input, settings, draft, inference)
            }
            survey => survey,
        }
    }

    /// `Atypical` if the text is not UTF-8 as assumed.
    fn run(input: &Input, settings: &Arc<Settings>, draft: &Draft, inference: Inference) -> Result<Self> {
        let mut records = Records::open(input, settings)?;
        let (mut profiles, mut blocks) = (Vec::<Profile>::new(), VecDeque::new());
        let (mut has_records, mut has_rows, mut is_whole, mut is_kept, mut bytes) =
            (false, false, true, true, 0);
        while let Some(block) = records.next_block()? {
            let (headings, doubts_points) = (records.reader.headings(), records.reader.doubts_points());
            for heading in &headings[profiles.len()..] {
                profiles.push(Profile::new(goal(heading, draft), settings.style, doubts_points));
            }
            observe(&mut profiles, headings, &block)?;
            has_records = true;
            has_rows |= block.deletes.as_ref().is_none_or(|deletes| deletes.count_set_bits() < deletes.len());
            bytes += block.bytes;
            blocks.push_back(block);
            if bytes < SAMPLE_BYTES {
                continue;
            }
            // Deletes alone say nothing about the other columns.
            if inference == Inference::Sample && is_kept && has_rows {
                is_whole = false;
                break;
            }
            is_kept = false;
            blocks.clear();
        }
        let headings = records.reader.headings()[..profiles.len()].to_vec();
        if !is_kept {
            records = Records::open(input, settings)?;
        }
        Ok(Self {
            headings,
            profiles,
            has_records,
            has_rows,
            is_whole,
            blocks,
            records,
            has_more: !(is_whole && is_kept),
        })
    }
}

fn goal(heading: &Heading, draft: &Draft) -> Goal {
    let held = draft.field(&heading.name).map(|field| &field.field_type).filter(|held| !is_unknown(held));
    match (held.map(primitive_of), &heading.field) {
        (None, None) => Goal::Infer,
        (None, Some(field)) => Goal::Keep(typed::natural(field)),
        (Some(None), _) => Goal::Nested,
        (Some(Some(primitive)), _) if draft.stated.contains(&heading.name) => Goal::Keep(primitive),
        (Some(Some(primitive)), None) => Goal::Widen(primitive),
        (Some(Some(primitive)), Some(field)) => Goal::Widen(typed::widened(primitive, field)),
    }
}

fn observe(profiles: &mut [Profile], headings: &[Heading], block: &Block) -> Result<()> {
    let one = |(position, profile): (usize, &mut Profile)| -> Result<()> {
        match block.columns.get(position).filter(|_| !profile.is_final()) {
            Some(Column::Cells(cells)) => profile.observe(Cells { text: &block.text, cells }, &block.places),
            Some(Column::Typed(array))
                if profile.given_type().and_then(|to| typed::direct(&**array, to)).is_none() =>
            {
                profile.observe(typed::texts(&**array, &headings[position].name)?.view(), &block.places);
            }
            _ => {}
        }
        Ok(())
    };
    if block.places.len() * profiles.len() < PARALLEL_CELLS {
        return profiles.iter_mut().enumerate().try_for_each(one);
    }
    profiles.par_iter_mut().enumerate().try_for_each(one)
}
