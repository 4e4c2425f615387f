//! `createView`, `queryView` and `dropView`, with CouchDB's options.

use cladedb_index::view::{Grouping, Selection, ViewKind};
use cladedb_index::{Direction, DocBuilder, DocRef, Result, Value, ValueRef};

use super::arguments::CommandArguments;
use super::reply;
use crate::api::view;
use crate::catalog::{ExecutionContext, check_collection_name};
use crate::write::StatementContext;

const QUERY_OPTIONS: &[&str] = &[
    "key",
    "keys",
    "startkey",
    "startkey_docid",
    "endkey",
    "endkey_docid",
    "inclusive_end",
    "descending",
    "skip",
    "limit",
    "include_docs",
    "reduce",
    "group",
    "group_level",
];

fn require_string<'c>(arguments: CommandArguments<'c>, name: &str) -> Result<&'c str> {
    arguments.require(name, arguments.string(name)?)
}

pub(super) fn create(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    _: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["on", "emit", "reduce", "deferred"])?;
    let (name, collection) =
        (require_string(arguments, "createView")?, require_string(arguments, "on")?);
    check_collection_name(collection)?;
    let mut options = bson::Document::new();
    for option in ["emit", "reduce", "deferred"] {
        if let Some(value) = arguments.value(option) {
            options.insert(option, value.to_bson()?);
        }
    }
    view::create_view(writer, collection, name, &ViewKind, options)
}

pub(super) fn drop(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    _: &mut DocBuilder,
) -> Result<()> {
    let name = require_string(CommandArguments::from_command(command, &[])?, "dropView")?;
    let collection = view::find_view(writer.source(), name)?.0.to_owned();
    writer.drop_index(&collection, name)
}

pub(super) fn query(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, QUERY_OPTIONS)?;
    let (_, entry) = view::find_view(source, require_string(arguments, "queryView")?)?;
    let (index, context) = view::open_view(source, entry)?;
    let (selection, grouping) = (parse_selection(arguments, command)?, parse_grouping(arguments)?);
    let mut buffer = Vec::new();
    let mut push = |reply: &mut DocBuilder, fields: &[(&str, ValueRef<'_>)]| {
        buffer.clear();
        let mut row = DocBuilder::after(std::mem::take(&mut buffer));
        fields.iter().for_each(|(name, value)| row.append(name, *value));
        buffer = row.finish();
        reply::push(reply, DocRef::stored(&buffer).into())
    };
    reply.begin_array("rows");
    if arguments.flag("reduce")?.unwrap_or(index.reduce().is_some()) {
        for group in index.groups(context, &selection, grouping)? {
            let (key, value) = group?;
            push(reply, &[("key", key.as_ref()), ("value", value.as_ref())])?;
        }
    } else if grouping == Grouping::All {
        let mut expanded = Vec::new();
        for row in index.rows(context, &selection)? {
            let row = row?;
            let doc = row.doc.map_or(ValueRef::NULL, |it| it.expand_into(&mut expanded).into());
            let fields = [("id", row.id), ("key", row.key), ("value", row.value), ("doc", doc)];
            push(reply, if selection.include_docs { &fields } else { &fields[..3] })?;
        }
    } else {
        return Err(arguments.invalid("only rows that are reduced can be grouped"));
    }
    reply.end();
    Ok(())
}

/// Null is a key like any other, so keys are read from the command itself.
fn parse_selection(arguments: CommandArguments<'_>, command: DocRef<'_>) -> Result<Selection> {
    let key = |name| command.get(name).map(Value::from);
    let mut selection = Selection::default();
    (selection.start_key, selection.start_id) = (key("startkey"), key("startkey_docid"));
    (selection.end_key, selection.end_id) = (key("endkey"), key("endkey_docid"));
    if let Some(only) = key("key") {
        if selection.start_key.is_some() || selection.end_key.is_some() {
            return Err(arguments.invalid("key cannot be combined with startkey or endkey"));
        }
        (selection.start_key, selection.end_key) = (Some(only.clone()), Some(only));
    }
    if let Some(keys) = arguments.value("keys") {
        let keys = keys.as_array().ok_or_else(|| arguments.invalid("\"keys\" must be an array"))?;
        selection.keys = Some(keys.map(Value::from).collect());
    }
    if arguments.flag("descending")? == Some(true) {
        selection.direction = Direction::Descending;
    }
    selection.excludes_end = arguments.flag("inclusive_end")? == Some(false);
    selection.include_docs = arguments.flag("include_docs")? == Some(true);
    selection.skip = arguments.count("skip")?.unwrap_or(0);
    selection.limit = arguments.count("limit")?;
    Ok(selection)
}

fn parse_grouping(arguments: CommandArguments<'_>) -> Result<Grouping> {
    match (arguments.flag("group")?, arguments.count("group_level")?) {
        (_, Some(0)) | (None | Some(false), None) => Ok(Grouping::All),
        (Some(false), Some(_)) => Err(arguments.invalid("group_level contradicts group: false")),
        (_, Some(level)) => Ok(Grouping::Level(usize::try_from(level).unwrap_or(usize::MAX))),
        (Some(true), None) => Ok(Grouping::Exact),
    }
}
