//! A difference as MongoDB `update` and `delete` commands, each of which leaves a valid forest.
//!
//! Documents come by increasing present depth. All ancestors of a node are then already in their
//! final state, so its parent exists and no cycle closes. Deletes follow, by decreasing former
//! depth, so no deleted node has children.

use std::cmp::Reverse;

use bson::{Bson, Document, doc};
use cladedb_index::tree::Nodes;
use cladedb_index::{DocRef, Path, Result, ValueRef, key};

use super::former_tree::FormerTree;
use super::reader::FeedReply;
use crate::catalog::CollectionEntry;

const MAX_COMMAND_STATEMENTS: usize = 1000;
/// A command with several statements stays well within MongoDB's 16 MiB.
const MAX_COMMAND_BYTES: usize = 4 << 20;

/// A statement, and the approximate size of its values in bytes.
type SizedStatement = (Document, usize);

/// The last command has the token of `reply` as its `comment`.
pub(super) fn generate_commands<'s>(
    mut reply: FeedReply<'s>,
    nodes: Option<Nodes<'s>>,
) -> Result<impl Iterator<Item = Result<Document>> + 's> {
    if let Some(nodes) = nodes {
        sort_difference(&mut reply, nodes)?;
    }
    let entry = reply.reader.entry;
    let protected_fields =
        if reply.since_position.is_some() { list_protected_fields(entry)? } else { Vec::new() };
    let updates = reply.take_documents().flat_map(move |document| {
        match document.and_then(|document| build_updates(document, &protected_fields)) {
            Ok(statements) => statements.map(|statement| statement.map(Ok)),
            Err(error) => [None, Some(Err(error))],
        }
    });
    let deletes = reply
        .difference
        .deleted_ids
        .into_iter()
        .map(|id| Ok((doc! { "q": { "_id": id.to_bson()? }, "limit": 1 }, id.payload().len())));
    let mut commands = batch_statements(["update", "updates"], &entry.name, updates.flatten())
        .chain(batch_statements(["delete", "deletes"], &entry.name, deletes))
        .peekable();
    let token = reply.token;
    Ok(std::iter::from_fn(move || {
        let mut command = commands.next()?;
        if let (Ok(command), None) = (&mut command, commands.peek()) {
            command.insert("comment", &token);
        }
        Some(command)
    }))
}

fn sort_difference<'s>(reply: &mut FeedReply<'s>, nodes: Nodes<'s>) -> Result<()> {
    let (reader, difference) = (reply.reader, &mut reply.difference);
    sort_by_fallible_key(&mut difference.changed_rows, |row| nodes.depth(row))?;
    if let Some(position) = reply.since_position
        && !difference.deleted_ids.is_empty()
        && let Some(mut former_tree) = FormerTree::read(reader, nodes, None, position)?
    {
        sort_by_fallible_key(&mut difference.deleted_ids, |id: ValueRef<'_>| {
            Ok(Reverse(former_tree.locate_node(reader.find_node(&key::of(id))?)?.level))
        })?;
    }
    Ok(())
}

fn sort_by_fallible_key<T: Copy, K: Ord + Copy>(
    items: &mut Vec<T>,
    mut get_key: impl FnMut(T) -> Result<K>,
) -> Result<()> {
    let keyed = items.iter().map(|&item| Ok((get_key(item)?, item)));
    let mut keyed = keyed.collect::<Result<Vec<_>>>()?;
    keyed.sort_by_key(|&(key, _)| key);
    *items = keyed.into_iter().map(|(_, item)| item).collect();
    Ok(())
}

/// The fields that a hierarchy index does not let a replacement omit.
fn list_protected_fields(entry: &CollectionEntry) -> Result<Vec<Path>> {
    let mut fields = Vec::new();
    for index in entry.secondary_indexes() {
        let Some(hierarchy) = index.get_hierarchy() else { continue };
        fields.push(hierarchy.edges().link.clone());
        let order_fields = match index.definition.get("orderBy") {
            Some(Bson::String(field)) => vec![field],
            Some(Bson::Document(sort)) => sort.keys().collect(),
            _ => Vec::new(),
        };
        for field in order_fields {
            fields.push(Path::parse(field)?);
        }
    }
    Ok(fields)
}

/// The replacement of `document`, after an `$unset` of the `protected_fields` that it lacks.
fn build_updates(
    document: DocRef<'_>,
    protected_fields: &[Path],
) -> Result<[Option<SizedStatement>; 2]> {
    let id = document.stored_id()?;
    let (filter, id_bytes) = (doc! { "_id": id.to_bson()? }, id.payload().len());
    let missing_fields = protected_fields.iter().filter(|field| field.get(document).is_none());
    let unset: Document = missing_fields.map(|field| (field.as_str().into(), "".into())).collect();
    let unset = (!unset.is_empty())
        .then(|| (doc! { "q": filter.clone(), "u": { "$unset": unset } }, id_bytes));
    let replacement = doc! { "q": filter, "u": document.to_document()?, "upsert": true };
    let field_bytes = document.iter().map(|(name, value)| name.len() + value.payload().len() + 2);
    Ok([unset, Some((replacement, id_bytes + field_bytes.sum::<usize>()))])
}

fn batch_statements<'s>(
    [command_name, list_name]: [&'static str; 2],
    collection: &'s str,
    statements: impl Iterator<Item = Result<SizedStatement>> + 's,
) -> impl Iterator<Item = Result<Document>> + 's {
    let mut statements = statements.peekable();
    std::iter::from_fn(move || {
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while batch.len() < MAX_COMMAND_STATEMENTS
            && let Some(item) = statements.next_if(|item| {
                batch.is_empty()
                    || item
                        .as_ref()
                        .is_ok_and(|(_, bytes)| batch_bytes + bytes <= MAX_COMMAND_BYTES)
            })
        {
            let (statement, bytes) = match item {
                Ok(sized_statement) => sized_statement,
                Err(error) => return Some(Err(error)),
            };
            batch.push(statement);
            batch_bytes += bytes;
        }
        (!batch.is_empty()).then(|| Ok(doc! { command_name: collection, list_name: batch }))
    })
}
