//! Computes one reply of the feed from a committed state.

use cladedb_index::storage::{Storage, trailing_row};
use cladedb_index::tree::{Nodes, TreeIndex};
use cladedb_index::{
    Direction, DocumentIterator, Error, ReadContext, Result, RowId, RowSet, ValueRef, key,
};
use foldhash::HashSet;

use super::token::{FeedToken, make_token_error};
use crate::catalog::journal::{Journal, StructuralKind};
use crate::catalog::{Ambiguity, CollectionEntry, ExecutionContext};

/// The arguments of one read of the feed.
#[derive(Clone, Copy)]
pub(crate) struct FeedRequest<'a> {
    pub collection: &'a str,
    pub since: Option<&'a str>,
    pub under: Option<ValueRef<'a>>,
    /// The name or the parent field of the tree index that `under` refers to.
    pub index: Option<&'a str>,
    pub limit: Option<u64>,
}

/// What a client must store and remove. No `_id` occurs twice.
#[derive(Default)]
pub(crate) struct Difference<'s> {
    pub changed_rows: Vec<RowId>,
    pub deleted_ids: Vec<ValueRef<'s>>,
}

pub(crate) struct FeedReply<'s> {
    pub(super) reader: FeedReader<'s>,
    pub difference: Difference<'s>,
    /// The position of the request's token.
    pub(super) since_position: Option<u64>,
    pub token: String,
    pub has_more: bool,
}

impl<'s> FeedReply<'s> {
    /// Returns the documents of `changed_rows`, which it leaves empty.
    pub fn take_documents(&mut self) -> DocumentIterator<'s> {
        let rows = std::mem::take(&mut self.difference.changed_rows);
        DocumentIterator::listed(self.reader.context, rows)
    }
}

#[derive(Clone, Copy)]
pub(super) struct FeedReader<'s> {
    pub storage: &'s dyn Storage,
    pub entry: &'s CollectionEntry,
    pub context: ReadContext<'s>,
    pub journal: &'s Journal,
    pub last_position: u64,
}

/// `source` must be a snapshot: a token must not describe writes that can still roll back.
pub(crate) fn read_feed<'s>(
    source: ExecutionContext<'s>,
    request: FeedRequest<'_>,
) -> Result<FeedReply<'s>> {
    if request.under.is_some() && request.limit.is_some() {
        let message = "\"limit\" cannot go with \"under\", whose reply is the whole difference";
        return Err(Error::InvalidArgument(message.into()));
    }
    let (storage, (entry, journal)) = (source.storage, find_journal(source, request)?);
    let state = journal.read_state(storage)?;
    let last_position = journal.get_last_position(storage, &state)?;
    let context = entry.context(storage);
    let reader = FeedReader { storage, entry, context, journal, last_position };

    let mut token_bytes = Vec::new();
    let since = request.since.map(|text| FeedToken::decode(text, &mut token_bytes)).transpose()?;
    since.map_or(Ok(()), |token| token.validate(storage, journal, &state, last_position))?;
    let subtree = match request.under {
        Some(root_id) => Some((require_tree(source, request)?, root_id, key::of(root_id))),
        None => None,
    };
    let subtree_key =
        subtree.as_ref().map(|(nodes, _, key)| (nodes.index().parent_field().as_str(), &key[..]));
    if since.is_some_and(|token| token.subtree != subtree_key) {
        return Err(make_token_error("was issued for another \"under\""));
    }

    let since_position = since.map(|token| token.position);
    let (mut difference, mut position, mut scan_start) =
        (Difference::default(), last_position, None);
    if let Some((nodes, root_id, _)) = subtree {
        difference = reader.compare_subtree(nodes, root_id, since_position)?;
    } else {
        let limit = request.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        position = since_position.unwrap_or(last_position);
        if let Some(start) = since.map_or(Some(&[][..]), |token| token.scan_start) {
            scan_start = reader.scan_ids(start, limit, &mut difference.changed_rows)?;
        }
        if scan_start.is_none() && position < last_position {
            position = reader.scan_journal(position, limit, &mut difference)?;
        }
    }
    let nonce = match since {
        Some(token) if token.last_position == last_position => token.nonce,
        _ => journal.find_segment(storage, last_position)?.1.nonce,
    };
    let (subtree, scan_start) = (subtree_key, scan_start.as_deref());
    let token = FeedToken { position, last_position, nonce, subtree, scan_start }.encode()?;
    let has_more = scan_start.is_some() || position < last_position;
    Ok(FeedReply { reader, difference, since_position, token, has_more })
}

fn find_journal<'s>(
    source: ExecutionContext<'s>,
    request: FeedRequest<'_>,
) -> Result<(&'s CollectionEntry, &'s Journal)> {
    let name = request.collection;
    let entry = source.catalog.collection(name);
    match entry.and_then(|entry| Some((entry, entry.journal.as_ref()?))) {
        Some(found) => Ok(found),
        None if request.since.is_some() => {
            Err(make_token_error(&format!("cannot be used, because {name:?} has no change feed")))
        }
        None => source.catalog.require(name).and(Err(Error::InvalidArgument(format!(
            "collection {name:?} has no change feed; enable it with \
             {{\"collMod\": {name:?}, \"changeFeed\": true}}"
        )))),
    }
}

pub(super) fn find_tree<'s>(
    source: ExecutionContext<'s>,
    request: FeedRequest<'_>,
    ambiguity: Ambiguity,
) -> Result<Option<Nodes<'s>>> {
    let resolved = source.catalog.resolve_hierarchy_index(
        request.collection,
        request.index.map(str::as_bytes),
        ambiguity,
        |index, _| index.downcast_implementation::<TreeIndex>(),
    )?;
    Ok(resolved.map(|(index, tree)| tree.nodes(index.context(source.storage))))
}

fn require_tree<'s>(source: ExecutionContext<'s>, request: FeedRequest<'_>) -> Result<Nodes<'s>> {
    find_tree(source, request, Ambiguity::Reject("\"index\""))?.ok_or_else(|| {
        let selector = request.index.map_or_else(String::new, |name| format!(" {name:?}"));
        Error::IndexNotFound(format!(
            "\"under\" needs a tree index, and collection {:?} has no tree index{selector}",
            request.collection
        ))
    })
}

impl<'s> FeedReader<'s> {
    #[inline]
    pub fn get_latest_position(&self, row: RowId) -> Result<u64> {
        self.journal.get_latest_position(self.storage, row)
    }

    /// Appends up to `limit` rows in `_id` order, and returns the key of the next `_id`.
    fn scan_ids(
        &self,
        start: &[u8],
        limit: usize,
        rows: &mut Vec<RowId>,
    ) -> Result<Option<Vec<u8>>> {
        let mut ids = self.storage.range(self.entry.ids, start, None, Direction::Ascending)?;
        while let Some((key, value)) = ids.next()? {
            if rows.len() == limit {
                return Ok(Some(key.to_vec()));
            }
            rows.push(trailing_row(value)?);
        }
        Ok(None)
    }

    /// Adds the changes after `position` until `difference` has `limit`, and returns the position
    /// up to which it is complete.
    pub fn scan_journal(
        &self,
        position: u64,
        limit: usize,
        difference: &mut Difference<'s>,
    ) -> Result<u64> {
        let (mut scanned_rows, mut deleted_keys) = (RowSet::new(), HashSet::default());
        for &row in &difference.changed_rows {
            scanned_rows.insert(row);
        }
        let mut updates = self.journal.scan_updates(self.storage, position)?;
        let mut structural_changes =
            self.journal.scan_structural_changes(self.storage, position)?;
        let mut next_update = updates.next().transpose()?;
        let mut next_structural = structural_changes.next().transpose()?;
        loop {
            let update_position = next_update.map_or(u64::MAX, |(position, _)| position);
            let (position, row, deleted_id) = if let Some((position, change)) =
                next_structural.take_if(|it| it.0 < update_position)
            {
                next_structural = structural_changes.next().transpose()?;
                let is_delete = change.kind == StructuralKind::Delete;
                (position, change.row, is_delete.then(|| change.get_id()).transpose()?)
            } else if let Some((position, row)) = next_update {
                next_update = updates.next().transpose()?;
                (position, row, None)
            } else {
                return Ok(self.last_position);
            };
            let is_listed = match deleted_id {
                Some(id) => {
                    self.context.row_of(id)?.is_none() && deleted_keys.insert(key::of(id).to_vec())
                }
                None => self.get_latest_position(row)? == position && !scanned_rows.contains(row),
            };
            if !is_listed {
                continue;
            }
            if difference.changed_rows.len() + difference.deleted_ids.len() == limit {
                return Ok(position - 1);
            }
            match deleted_id {
                Some(id) => difference.deleted_ids.push(id),
                None => difference.changed_rows.push(row),
            }
        }
    }
}
