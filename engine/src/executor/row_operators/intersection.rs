//! The intersection of a driving input with its probe inputs.

use cladedb_index::{Result, RowId, RowIdStream, RowSet};

use crate::planner::row_stream::{BATCH_ROWS, BoxedRowIdStream};

/// Decides which of a driving input's rows go on.
pub(crate) enum ProbeInput<'a> {
    /// Ascends in step with the driving input, and skips what lies between the driving input's rows.
    Leapfrog { stream: BoxedRowIdStream<'a>, rows: Vec<RowId>, next: usize, batch: usize },
    /// Was read whole beforehand.
    SetProbe { rows: RowSet, keys_examined: u64 },
}

impl<'a> ProbeInput<'a> {
    /// Where the driving input is far sparser, each of its rows takes a seek, so reading ahead is waste.
    pub fn new_leapfrog(stream: BoxedRowIdStream<'a>, is_driving_input_sparse: bool) -> Self {
        let batch = if is_driving_input_sparse { 1 } else { BATCH_ROWS };
        Self::Leapfrog { stream, rows: Vec::new(), next: 0, batch }
    }

    pub fn build_set(mut stream: BoxedRowIdStream<'a>) -> Result<Self> {
        let (mut rows, mut batch) = (RowSet::new(), Vec::new());
        loop {
            stream.fill(&mut batch, BATCH_ROWS)?;
            if batch.is_empty() {
                return Ok(Self::SetProbe { rows, keys_examined: stream.keys_examined() });
            }
            batch.drain(..).for_each(|row| _ = rows.insert(row));
        }
    }

    /// `row` if it goes on. Otherwise a later row before which none does, if any can follow.
    #[inline]
    fn seek_row(&mut self, row: RowId) -> Result<Option<RowId>> {
        match self {
            Self::SetProbe { rows, .. } => {
                Ok(Some(row.saturating_add((!rows.contains(row)).into())))
            }
            Self::Leapfrog { stream, rows, next, batch } => loop {
                while let Some(&found) = rows.get(*next) {
                    if found >= row {
                        return Ok(Some(found));
                    }
                    *next += 1;
                }
                rows.clear();
                *next = 0;
                stream.skip_to(row)?;
                stream.fill(rows, *batch)?;
                if rows.is_empty() {
                    return Ok(None);
                }
            },
        }
    }
}

/// The rows of a driving input that every probe input has too, in the driving input's order.
pub(crate) struct Intersection<'a> {
    driving_input: BoxedRowIdStream<'a>,
    probe_inputs: Vec<ProbeInput<'a>>,
    has_ended: bool,
}

impl<'a> Intersection<'a> {
    pub fn new(driving_input: BoxedRowIdStream<'a>, probe_inputs: Vec<ProbeInput<'a>>) -> Self {
        Self { driving_input, probe_inputs, has_ended: false }
    }
}

impl RowIdStream for Intersection<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, mut limit: usize) -> Result<()> {
        let first = rows.len();
        while rows.len() == first && !self.has_ended {
            self.driving_input.fill(rows, limit)?;
            self.has_ended = rows.len() == first;
            for probe_input in &mut self.probe_inputs {
                let (mut kept, mut reached) = (first, 0);
                for position in first..rows.len() {
                    let Some(found) = probe_input.seek_row(rows[position])? else {
                        self.has_ended = true;
                        break;
                    };
                    rows[kept] = rows[position];
                    kept += usize::from(found == rows[position]);
                    reached = found;
                }
                rows.truncate(kept);
                if matches!(probe_input, ProbeInput::Leapfrog { .. }) {
                    self.driving_input.skip_to(reached)?;
                }
            }
            limit = (2 * limit).min(BATCH_ROWS);
        }
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        let count_probe_keys = |probe_input: &ProbeInput<'_>| match probe_input {
            ProbeInput::Leapfrog { stream, .. } => stream.keys_examined(),
            ProbeInput::SetProbe { keys_examined, .. } => *keys_examined,
        };
        self.driving_input.keys_examined()
            + self.probe_inputs.iter().map(count_probe_keys).sum::<u64>()
    }
}
