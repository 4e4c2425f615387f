//! `create`, `collMod`, `renameCollection`, `deleteExpired` and the application version.

use bson::Document;
use cladedb_index::{DocBuilder, DocRef, Result};

use super::arguments::CommandArguments;
use super::reply;
use super::schema::find_index_by_key;
use crate::catalog::{CollectionOptions, EXPIRE_AFTER_SECONDS, ExecutionContext};
use crate::write::StatementContext;

pub(super) fn create_collection(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    _reply: &mut DocBuilder,
) -> Result<()> {
    let collection =
        CommandArguments::from_command(command, CollectionOptions::NAMES)?.collection()?;
    writer.create_collection_with(collection, &extract_options(command)?)
}

pub(super) fn modify_collection(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    _reply: &mut DocBuilder,
) -> Result<()> {
    let names = [CollectionOptions::NAMES, &["index"]].concat();
    let arguments = CommandArguments::from_command(command, &names)?;
    let collection = arguments.collection()?;
    writer.set_collection_options(collection, &extract_options(command)?)?;
    let Some(index) = arguments.document("index")? else { return Ok(()) };
    let index = CommandArguments::from_entry(
        "index",
        index,
        &["name", "keyPattern", EXPIRE_AFTER_SECONDS],
    )?;
    let name = match (index.string("name")?, index.document("keyPattern")?) {
        (Some(name), None) => name.to_owned(),
        (None, Some(key)) => {
            find_index_by_key(writer.source().catalog.require(collection)?, key)?.name.clone()
        }
        _ => return Err(index.invalid("give either \"name\" or \"keyPattern\"")),
    };
    let seconds = index.require(EXPIRE_AFTER_SECONDS, index.value(EXPIRE_AFTER_SECONDS))?;
    writer.set_index_expiry(collection, &name, seconds.to_bson()?)
}

/// Returns the fields of `command` that are collection options.
fn extract_options(command: DocRef<'_>) -> Result<Document> {
    let fields = command.to_document()?.into_iter();
    Ok(fields.filter(|(name, _)| CollectionOptions::NAMES.contains(&name.as_str())).collect())
}

pub(super) fn rename_collection(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    _reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["to", "dropTarget"])?;
    let target = arguments.require("to", arguments.string("to")?)?;
    let drop_target = arguments.flag("dropTarget")?.unwrap_or(false);
    writer.rename_collection(arguments.collection()?, target, drop_target)
}

pub(super) fn delete_expired(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let collection = CommandArguments::from_command(command, &[])?.collection()?;
    reply::count(reply, "n", writer.delete_expired(collection, usize::MAX)?);
    Ok(())
}

pub(super) fn get_application_version(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    CommandArguments::from_command(command, &[])?;
    reply::count(reply, "version", source.get_application_version()?.into());
    Ok(())
}

pub(super) fn set_application_version(
    writer: &mut StatementContext<'_>,
    command: DocRef<'_>,
    _reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &[])?;
    let version = arguments.count("setApplicationVersion")?.and_then(|it| it.try_into().ok());
    let make_error =
        || arguments.invalid(format_args!("the version must be from 0 to {}", u32::MAX));
    writer.set_application_version(version.ok_or_else(make_error)?)
}
