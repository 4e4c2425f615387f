//! The commands that list, create and drop collections and indexes.

use bson::doc;
use cladedb_index::{DocBuilder, DocRef, Error, Result};

use super::arguments::CommandArguments;
use super::reply;
use crate::catalog::{CollectionEntry, ExecutionContext, IndexEntry};
use crate::query::compile_predicate;
use crate::write::StatementContext;

pub(super) fn create_indexes(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["indexes"])?;
    let (collection, definitions) = (arguments.collection()?, arguments.documents("indexes")?);
    if definitions.is_empty() {
        return Err(arguments.invalid("\"indexes\" is empty"));
    }
    let before = count_indexes(writer, collection);
    for definition in definitions {
        writer.create_index(collection, &definition.to_document()?)?;
    }
    reply::count(reply, "numIndexesBefore", before.unwrap_or(1));
    reply::count(reply, "numIndexesAfter", count_indexes(writer, collection).unwrap_or(1));
    reply.append("createdCollectionAutomatically", before.is_none().into());
    Ok(())
}

pub(super) fn list_indexes(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let collection = CommandArguments::from_command(command, &["cursor"])?.collection()?;
    let mut indexes = source.catalog.require(collection)?.indexes.iter();
    reply::cursor(reply, collection, |batch| {
        indexes.try_for_each(|index| batch.append_bson("", &index.describe().into()))
    })
}

pub(super) fn drop_indexes(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["index"])?;
    let collection = arguments.collection()?;
    let entry = writer.source().catalog.require(collection)?;
    reply::count(reply, "nIndexesWas", entry.indexes.len() as u64);
    let which = arguments.require("index", arguments.value("index"))?;
    let names = match (which.as_str(), which.as_document()) {
        (Some("*"), _) => {
            Some(entry.secondary_indexes().iter().map(|it| it.name.clone()).collect())
        }
        (Some(name), _) => Some(vec![name.to_owned()]),
        (_, Some(key)) => Some(vec![find_index_by_key(entry, key)?.name.clone()]),
        _ => which.as_array().and_then(|it| it.map(|name| name.as_str().map(Into::into)).collect()),
    };
    let wrong = || arguments.invalid("\"index\" must be a name, an array of names, a key or \"*\"");
    names.ok_or_else(wrong)?.iter().try_for_each(|name| writer.drop_index(collection, name))
}

/// Rebuilds the index that `index` names, or all of a collection's.
pub(super) fn reindex(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["index"])?;
    let collection = arguments.collection()?;
    let indexes = &writer.source().catalog.require(collection)?.indexes;
    let names = match arguments.string("index")? {
        Some(name) => vec![name.to_owned()],
        None => indexes.iter().map(|index| index.name.clone()).collect(),
    };
    reply::count(reply, "nIndexes", names.len() as u64);
    names.iter().try_for_each(|name| writer.rebuild_index(collection, name))
}

pub(super) fn list_collections(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["filter", "nameOnly", "cursor"])?;
    let filter = arguments.document("filter")?.unwrap_or(DocRef::EMPTY);
    let filter = compile_predicate(&filter.to_document()?)?;
    let is_brief = arguments.flag("nameOnly")?.unwrap_or(false);
    reply::cursor(reply, "$cmd.listCollections", |batch| {
        for entry in source.catalog.collections() {
            let mut description = doc! { "name": &entry.name, "type": "collection" };
            if !is_brief {
                description.insert("options", entry.options.document.clone());
                description.insert("idIndex", entry.indexes[0].describe());
            }
            let description = DocBuilder::encode(&description)?;
            if filter.matches(DocRef::stored(&description)) {
                batch.push(DocRef::stored(&description).into());
            }
        }
        Ok(())
    })
}

pub(super) fn drop(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let collection = CommandArguments::from_command(command, &[])?.collection()?;
    if let Some(count) = count_indexes(writer, collection) {
        reply::count(reply, "nIndexesWas", count);
        reply.append_str("ns", collection);
    }
    writer.drop_collection(collection).map(|_| ())
}

fn count_indexes(writer: &StatementContext<'_>, collection: &str) -> Option<u64> {
    writer.source().catalog.collection(collection).map(|entry| entry.indexes.len() as u64)
}

pub(super) fn find_index_by_key<'c>(
    entry: &'c CollectionEntry,
    key: DocRef<'_>,
) -> Result<&'c IndexEntry> {
    let found: Vec<_> = entry.indexes.iter().filter(|index| index.has_key(key.into())).collect();
    match found[..] {
        [index] => Ok(index),
        [] => Err(Error::IndexNotFound(format!("{:?} has no index with key {key}", entry.name))),
        _ => Err(Error::InvalidArgument(format!("several indexes have key {key}; give a name"))),
    }
}
