//! `insert`, `update`, `delete` and `findAndModify`.
//!
//! The shape of a whole command is checked before its first statement runs. A fault inside a
//! filter or an update is that statement's write error, as in MongoDB.

use cladedb_index::{DocBuilder, DocRef, Error, Result, Value, ValueRef};

use super::arguments::CommandArguments;
use super::batch::StatementBatch;
use super::reply;
use crate::query::Update;
use crate::query::prepared::QuerySpec;
use crate::query::shape_cache::CacheGuard;
use crate::write::{ModifyAction, ReturnDocument, StatementContext, admit_batch};

pub(super) fn insert(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    batch: &mut StatementBatch,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (arguments, documents) = parse_batch(command, "documents", Ok)?;
    let collection = arguments.collection()?;
    if let Some(entry) = writer.source().catalog.collection(collection) {
        admit_batch(entry, &documents)?;
    }
    let mut inserted = 0;
    let errors = batch.run(writer, arguments, &documents, |writer, _, document| {
        writer
            .statement(collection, |statement| statement.insert(document.as_bytes()).map(drop))?;
        inserted += 1;
        Ok(())
    })?;
    reply::count(reply, "n", inserted);
    errors.append_to(reply);
    Ok(())
}

pub(super) fn update(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    batch: &mut StatementBatch,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (arguments, updates) = parse_batch(command, "updates", parse_update)?;
    let collection = arguments.collection()?;
    let (mut matched, mut modified, mut upserted) = (0, 0, Vec::new());
    let errors = batch.run(writer, arguments, &updates, |writer, index, (query_spec, edit)| {
        let outcome = writer.modify(collection, *query_spec, &edit.action()?, None)?;
        matched += outcome.matched;
        modified += outcome.modified;
        upserted.extend(outcome.upserted_id.map(|id| (index, id)));
        Ok(())
    })?;
    reply::count(reply, "n", matched + upserted.len() as u64);
    reply::count(reply, "nModified", modified);
    if !upserted.is_empty() {
        reply.begin_array("upserted");
        for (index, id) in upserted {
            reply.begin_document("");
            reply::count(reply, "index", index as u64);
            reply.append("_id", id.as_ref());
            reply.end();
        }
        reply.end();
    }
    errors.append_to(reply);
    Ok(())
}

pub(super) fn delete(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    batch: &mut StatementBatch,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (arguments, deletes) = parse_batch(command, "deletes", parse_delete)?;
    let collection = arguments.collection()?;
    let mut deleted = 0;
    let errors = batch.run(writer, arguments, &deletes, |writer, _, query_spec| {
        deleted += writer.modify(collection, *query_spec, &ModifyAction::Delete, None)?.matched;
        Ok(())
    })?;
    reply::count(reply, "n", deleted);
    errors.append_to(reply);
    Ok(())
}

pub(super) fn find_and_modify(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (arguments, query_spec) = parse_find_and_modify(command)?;
    let is_set = |name| arguments.flag(name).map(Option::unwrap_or_default);
    let returned = if is_set("new")? { ReturnDocument::After } else { ReturnDocument::Before };
    let action = if !is_set("remove")? {
        UpdateArguments::parse(arguments, "update")?.action()?
    } else if arguments.value("update").is_some() || is_set("new")? || is_set("upsert")? {
        return Err(
            arguments.invalid("\"remove\" cannot go with \"update\", \"new\" or \"upsert\"")
        );
    } else {
        ModifyAction::Delete
    };
    let mut value = Value::null();
    let mut receive = |document: DocRef<'_>| {
        value = document.into();
        Ok(())
    };
    let outcome = writer.modify(
        arguments.collection()?,
        query_spec,
        &action,
        Some((returned, &mut receive)),
    )?;

    reply.begin_document("lastErrorObject");
    reply::count(reply, "n", outcome.matched + u64::from(outcome.upserted_id.is_some()));
    if let ModifyAction::Update { .. } = action {
        reply.append("updatedExisting", (outcome.matched > 0).into());
    }
    if let Some(id) = outcome.upserted_id {
        reply.append("upserted", id.as_ref());
    }
    reply.end();
    reply.append("value", value.as_ref());
    Ok(())
}

/// The collection and the query of the write command called `name`, for `explain`.
pub(super) fn parse_query_spec<'c>(
    name: &[u8],
    command: DocRef<'c>,
) -> Result<(&'c str, QuerySpec<'c>)> {
    let (arguments, selections) = match name {
        b"update" => parse_batch(command, "updates", |entry| Ok(parse_update(entry)?.0))?,
        b"delete" => parse_batch(command, "deletes", parse_delete)?,
        _ => parse_find_and_modify(command).map(|(arguments, one)| (arguments, vec![one]))?,
    };
    match selections[..] {
        [query_spec] => Ok((arguments.collection()?, query_spec)),
        _ => Err(Error::InvalidArgument("explain takes a write of one statement".into())),
    }
}

/// An update as a command gives it.
struct UpdateArguments<'c> {
    update: ValueRef<'c>,
    array_filters: Option<ValueRef<'c>>,
    upsert: bool,
}

impl<'c> UpdateArguments<'c> {
    fn parse(arguments: CommandArguments<'c>, field: &str) -> Result<Self> {
        let update = match arguments.value(field) {
            Some(pipeline) if pipeline.is_array() => pipeline,
            _ => arguments.require(field, arguments.document(field)?)?.into(),
        };
        Ok(Self {
            update,
            array_filters: arguments.value("arrayFilters"),
            upsert: arguments.flag("upsert")?.unwrap_or(false),
        })
    }

    fn action(&self) -> Result<ModifyAction> {
        let update = CacheGuard::new_uncached(Update::parse(self.update, self.array_filters)?);
        Ok(ModifyAction::Update { update, upsert: self.upsert })
    }
}

/// A command whose statements are in the array `list`.
fn parse_batch<'c, S>(
    command: DocRef<'c>,
    list: &str,
    parse: impl Fn(DocRef<'c>) -> Result<S>,
) -> Result<(CommandArguments<'c>, Vec<S>)> {
    let arguments = CommandArguments::from_command(command, &[list, "ordered"])?;
    let entries = arguments.documents(list)?;
    if entries.is_empty() {
        return Err(arguments.invalid(format_args!("{list:?} is empty")));
    }
    Ok((arguments, entries.into_iter().map(parse).collect::<Result<_>>()?))
}

fn parse_update(entry: DocRef<'_>) -> Result<(QuerySpec<'_>, UpdateArguments<'_>)> {
    let options = ["q", "u", "upsert", "multi", "arrayFilters", "sort", "hint", "collation"];
    let arguments = CommandArguments::from_entry("updates", entry, &options)?;
    let is_multi = arguments.flag("multi")?.unwrap_or(false);
    Ok((parse_target(arguments, is_multi)?, UpdateArguments::parse(arguments, "u")?))
}

fn parse_delete(entry: DocRef<'_>) -> Result<QuerySpec<'_>> {
    let arguments =
        CommandArguments::from_entry("deletes", entry, &["q", "limit", "hint", "collation"])?;
    match arguments.count("limit")? {
        Some(limit @ (0 | 1)) => parse_target(arguments, limit == 0),
        _ => Err(arguments.invalid("\"limit\" must be 0, for every match, or 1")),
    }
}

/// A write's filter must be given, so that leaving it out cannot reach every document.
fn parse_target(arguments: CommandArguments<'_>, is_multi: bool) -> Result<QuerySpec<'_>> {
    let query_spec = arguments.parse_query_spec("q")?;
    arguments.require("q", query_spec.filter)?;
    Ok(QuerySpec { limit: (!is_multi).then_some(1), ..query_spec })
}

fn parse_find_and_modify(command: DocRef<'_>) -> Result<(CommandArguments<'_>, QuerySpec<'_>)> {
    let options = [
        "query",
        "sort",
        "hint",
        "collation",
        "fields",
        "remove",
        "update",
        "new",
        "upsert",
        "arrayFilters",
    ];
    let arguments = CommandArguments::from_command(command, &options)?;
    let projection = arguments.document("fields")?;
    Ok((
        arguments,
        QuerySpec { projection, limit: Some(1), ..arguments.parse_query_spec("query")? },
    ))
}
