//! `find`, `count`, `distinct` and `explain`.

use cladedb_index::{DocBuilder, DocRef, Path, Result};

use super::arguments::CommandArguments;
use super::{aggregate, reply, write};
use crate::catalog::ExecutionContext;
use crate::executor;
use crate::query::prepared::QuerySpec;

pub(super) fn find(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (collection, query_spec) = parse_find(command)?;
    let mut results = executor::find(source, collection, query_spec)?;
    reply::cursor(reply, collection, |batch| {
        while let Some(document) = results.next_projected()? {
            reply::push_document(batch, document)?;
        }
        Ok(())
    })
}

pub(super) fn count(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (collection, query_spec) = parse_count(command)?;
    reply::count(reply, "n", executor::count(source, collection, query_spec)?);
    Ok(())
}

pub(super) fn distinct(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (collection, query_spec, path) = parse_distinct(command)?;
    reply.begin_array("values");
    for value in executor::distinct(source, collection, &path, query_spec)? {
        reply::push(reply, value.as_ref())?;
    }
    reply.end();
    Ok(())
}

pub(super) fn explain(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["verbosity"])?;
    let verbosity = arguments.string("verbosity")?;
    if !matches!(verbosity, None | Some("queryPlanner" | "executionStats" | "allPlansExecution")) {
        return Err(arguments.invalid("unknown \"verbosity\""));
    }
    let explained = arguments.require("explain", arguments.document("explain")?)?;
    let name = explained.iter().next().map_or(&[][..], |(name, _)| name);
    let (collection, query_spec) = match name {
        b"aggregate" => return aggregate::explain(source, explained, reply),
        b"find" => parse_find(explained)?,
        b"count" => parse_count(explained)?,
        b"distinct" => parse_distinct(explained).map(|(name, query_spec, _)| (name, query_spec))?,
        b"update" | b"delete" | b"findAndModify" => write::parse_query_spec(name, explained)?,
        _ => return Err(arguments.invalid("it takes a command that finds documents, such as find")),
    };
    let explain = if name == b"count" { executor::explain_count } else { executor::explain };
    reply.append_fields(&explain(source, collection, query_spec)?)
}

/// The collection whose deferred indexes the planner could use for this command.
pub(super) fn get_planned_collection(command: DocRef<'_>) -> Option<&str> {
    match command.iter().next()? {
        (b"explain", explained) => explained.as_document()?.values().next()?.as_str(),
        (b"find" | b"count" | b"distinct" | b"aggregate", collection) => collection.as_str(),
        _ => None,
    }
}

fn parse_find(command: DocRef<'_>) -> Result<(&str, QuerySpec<'_>)> {
    let options = [
        "filter",
        "sort",
        "projection",
        "skip",
        "limit",
        "hint",
        "collation",
        "batchSize",
        "singleBatch",
    ];
    let arguments = CommandArguments::from_command(command, &options)?;
    let query_spec = QuerySpec {
        projection: arguments.document("projection")?,
        skip: arguments.count("skip")?.unwrap_or(0),
        limit: arguments.count("limit")?.filter(|limit| *limit > 0),
        ..arguments.parse_query_spec("filter")?
    };
    Ok((arguments.collection()?, query_spec))
}

fn parse_count(command: DocRef<'_>) -> Result<(&str, QuerySpec<'_>)> {
    let arguments =
        CommandArguments::from_command(command, &["query", "skip", "limit", "hint", "collation"])?;
    let query_spec = QuerySpec {
        skip: arguments.count("skip")?.unwrap_or(0),
        // Here, but not in a find, MongoDB ignores the sign.
        limit: arguments.integer("limit")?.map(i64::unsigned_abs).filter(|limit| *limit > 0),
        ..arguments.parse_query_spec("query")?
    };
    Ok((arguments.collection()?, query_spec))
}

fn parse_distinct(command: DocRef<'_>) -> Result<(&str, QuerySpec<'_>, Path)> {
    let arguments =
        CommandArguments::from_command(command, &["key", "query", "hint", "collation"])?;
    let path = Path::parse(arguments.require("key", arguments.string("key")?)?)?;
    Ok((arguments.collection()?, arguments.parse_query_spec("query")?, path))
}
