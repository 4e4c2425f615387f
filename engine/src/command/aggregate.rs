//! `aggregate`.

use cladedb_index::{DocBuilder, DocRef, Result};

use super::arguments::CommandArguments;
use super::reply;
use crate::catalog::ExecutionContext;
use crate::executor::pipeline;
use crate::executor::pipeline::Pipeline;
use crate::planner::pipeline_cache::PipelineSpec;

pub(super) fn run(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (collection, spec) = parse(command)?;
    let mut results = Pipeline::open(source, collection, spec)?;
    reply::cursor(reply, collection, |batch| {
        while let Some(document) = results.next_document()? {
            reply::push_document(batch, document)?;
        }
        Ok(())
    })
}

pub(super) fn explain(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let (collection, spec) = parse(command)?;
    reply.append_fields(&pipeline::explain(source, collection, spec)?)
}

fn parse(command: DocRef<'_>) -> Result<(&str, PipelineSpec<'_>)> {
    let arguments = CommandArguments::from_command(
        command,
        &["pipeline", "cursor", "hint", "collation", "allowDiskUse"],
    )?;
    // Drivers send these, and they change no answer.
    arguments.document("cursor")?;
    arguments.flag("allowDiskUse")?;
    let stages = arguments.require("pipeline", arguments.value("pipeline"))?;
    let (hint, collation) = (arguments.value("hint"), arguments.value("collation"));
    Ok((arguments.collection()?, PipelineSpec { stages, hint, collation }))
}
