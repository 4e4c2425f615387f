//! Lookup of a user's `_id`, which matches a stored timestamp at any fraction width.

use cladedb_index::{ReadContext, Result, RowId, ValueRef};

use crate::query::timestamp::{contains_timestamp, list_representations};

/// The row of the document whose `_id` equals `id`. An exact match takes precedence.
#[inline(always)]
pub(crate) fn find_row(context: ReadContext<'_>, id: ValueRef<'_>) -> Result<Option<RowId>> {
    match context.row_of(id)? {
        None if contains_timestamp(id) => find_row_by_truncated_id(context, id),
        row => Ok(row),
    }
}

/// The row of a document whose `_id` is `id` with fewer trailing zeros in its timestamps.
#[cold]
pub(crate) fn find_row_by_truncated_id(
    context: ReadContext<'_>,
    id: ValueRef<'_>,
) -> Result<Option<RowId>> {
    let representations = list_representations(id).unwrap_or_default();
    let truncations = representations.iter().map(|it| it.as_ref()).filter(|it| *it != id);
    truncations.filter_map(|it| context.row_of(it).transpose()).next().transpose()
}
