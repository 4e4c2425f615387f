//! Updates and deletes by filter. The filter is evaluated once, before anything is written.

use cladedb_index::{DocRef, Error, Path, Result, RowId, Value};
use smallvec::SmallVec;

use super::context::StatementContext;
use super::statement::Statement;
use crate::catalog::ExecutionContext;
use crate::executor;
use crate::executor::Query;
use crate::planner::index_usage::IndexUsage;
use crate::query::prepared::QuerySpec;
use crate::query::shape_cache::CacheGuard;
use crate::query::{Filter, Update};

/// Which state of its document a find-and-modify returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReturnDocument {
    /// As it was found. An upsert that inserts returns nothing.
    #[default]
    Before,
    /// As it was written.
    After,
}

pub(crate) enum ModifyAction {
    Update { update: CacheGuard<Update>, upsert: bool },
    Delete,
}

/// Receives the projected document of a find-and-modify. If it fails, so does the statement.
pub(crate) type DocumentReceiver<'r> =
    (ReturnDocument, &'r mut dyn FnMut(DocRef<'_>) -> Result<()>);

#[derive(Default)]
pub(crate) struct ModifyOutcome {
    pub matched: u64,
    pub modified: u64,
    pub upserted_id: Option<Value>,
}

/// The rows to write and, if the update has a `$`, the array position that it stands for in each.
#[derive(Default)]
struct MatchedRows {
    rows: SmallVec<[RowId; 4]>,
    positions: Vec<Option<usize>>,
}

impl StatementContext<'_> {
    /// Applies `action` to the documents that `query_spec` finds, as one statement.
    pub fn modify(
        &mut self,
        collection: &str,
        query_spec: QuerySpec<'_>,
        action: &ModifyAction,
        mut receiver: Option<DocumentReceiver<'_>>,
    ) -> Result<ModifyOutcome> {
        if query_spec.limit.is_none() {
            check_multi_write(query_spec, action)?;
        }
        let source = self.bind_indexes(&IndexUsage::from_query_spec(collection, query_spec))?;
        let mut targets = select_rows(source, collection, query_spec, action, &mut receiver)?;
        let mut outcome =
            ModifyOutcome { matched: targets.rows.len() as u64, ..ModifyOutcome::default() };
        let collated_update;
        let (update, upsert) = match action {
            ModifyAction::Update { update, upsert }
                if let Some(collation) = query_spec.collation =>
            {
                collated_update = update.with_collation(collation)?;
                (Some(&collated_update), *upsert)
            }
            ModifyAction::Update { update, upsert } => (Some(&**update), *upsert),
            ModifyAction::Delete => (None, false),
        };
        if targets.rows.is_empty() && !upsert {
            return Ok(outcome);
        }
        self.statement(collection, |statement| {
            let Some(update) = update else {
                return statement.delete_rows(&mut targets.rows);
            };
            for (at, row) in targets.rows.iter().enumerate() {
                let position = targets.positions.get(at).copied().flatten();
                outcome.modified += u64::from(statement.update_at(*row, update, position)?);
            }
            if targets.rows.is_empty() {
                let mut document = Vec::new();
                update.upsert(&query_spec.parse()?.filter, &mut document)?;
                outcome.upserted_id = Some(statement.insert(&document)?.stored_id()?.into());
            }
            match receiver {
                Some((ReturnDocument::After, receive)) => {
                    send_written_document(statement, query_spec, &targets, &outcome, receive)
                }
                _ => Ok(()),
            }
        })?;
        Ok(outcome)
    }
}

/// Refuses what makes sense for one document only.
fn check_multi_write(query_spec: QuerySpec<'_>, action: &ModifyAction) -> Result<()> {
    let unsupported_part = match action {
        ModifyAction::Update { update, .. } if update.is_replacement() => "a replacement",
        _ if query_spec.sort.is_some() => "a sort",
        _ => return Ok(()),
    };
    Err(Error::InvalidArgument(format!(
        "{unsupported_part} is for a write to one document, not to many"
    )))
}

fn select_rows(
    source: ExecutionContext<'_>,
    collection: &str,
    query_spec: QuerySpec<'_>,
    action: &ModifyAction,
    receiver: &mut Option<DocumentReceiver<'_>>,
) -> Result<MatchedRows> {
    let needs_position =
        matches!(action, ModifyAction::Update { update, .. } if update.needs_position());
    let mut matches = executor::find(source, collection, query_spec)?;
    let mut targets = MatchedRows::default();
    while let Some((row, document)) = matches.next_stored()? {
        targets.rows.push(row);
        if needs_position {
            targets.positions.push(matches.position(document)?);
        }
        if let Some((ReturnDocument::Before, receive)) = receiver {
            receive(matches.project(row, document)?)?;
        }
    }
    Ok(targets)
}

/// Projects the one document that was updated or inserted. It goes through the planner, because a
/// `$meta` projection needs the indexes.
fn send_written_document(
    statement: &Statement<'_, '_>,
    query_spec: QuerySpec<'_>,
    targets: &MatchedRows,
    outcome: &ModifyOutcome,
    receive: &mut dyn FnMut(DocRef<'_>) -> Result<()>,
) -> Result<()> {
    let (source, entry) = (statement.source(), statement.entry());
    let id = match (targets.rows.first(), &outcome.upserted_id) {
        (Some(row), _) => entry.context(source.storage).document(*row)?.stored_id()?,
        (None, Some(id)) => id.as_ref(),
        (None, None) => return Ok(()),
    };
    let QuerySpec { projection, collation, .. } = query_spec;
    let projected = QuerySpec { projection, collation, ..QuerySpec::default() };
    let query = Query { filter: Filter::equals(Path::id(), id), ..projected.parse()? };
    executor::find(source, &entry.name, query)?.next_projected()?.map_or(Ok(()), receive)
}
