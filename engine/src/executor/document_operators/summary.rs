//! Answers a leading `$count`, or a `$group` into one group, without reading the documents: from
//! the planner's count, and over a subtree from the roll-ups of its tree.

use cladedb_index::{DocRef, Result};

use super::operator::DocumentOperator;
use crate::catalog::ExecutionContext;
use crate::executor::builder::count;
use crate::planner::pipeline_rewrite::read_rollups;
use crate::query::pipeline::Stage;
use crate::query::prepared::Query;

/// The one group, or none if nothing matches.
pub(in crate::executor) struct SummaryOperator<'a> {
    /// The index whose roll-ups were read.
    pub index: Option<&'a str>,
    is_pending: bool,
    group: Vec<u8>,
}

/// What `stage` makes of the results of `query`, if that can be found without them.
pub(in crate::executor) fn find_summary<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    query: &Query,
    stage: Option<&Stage>,
) -> Result<Option<SummaryOperator<'a>>> {
    let Some(Stage::Group(group)) = stage else { return Ok(None) };
    let Some(paths) = group.summarized_paths().filter(|_| query.projection.is_none()) else {
        return Ok(None);
    };
    let (index, summaries) = match paths.is_empty() {
        true => (None, Vec::new()),
        false => match read_rollups(source, collection, query, &paths)? {
            Some((index, summaries)) => (Some(index), summaries),
            None => return Ok(None),
        },
    };
    let documents = count(source, collection, query.clone())?;
    let Some(results) = group.summarize(documents, &summaries) else { return Ok(None) };
    let mut summary = SummaryOperator { index, is_pending: documents > 0, group: Vec::new() };
    group.write_summary(results, &mut summary.group)?;
    Ok(Some(summary))
}

impl DocumentOperator for SummaryOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        Ok(std::mem::take(&mut self.is_pending))
    }

    fn current(&self) -> DocRef<'_> {
        DocRef::stored(&self.group)
    }
}
