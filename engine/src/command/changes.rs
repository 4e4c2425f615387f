//! `changes`, which reads a collection's change feed.

use cladedb_index::{DocBuilder, DocRef, Result};

use super::arguments::CommandArguments;
use super::reply;
use crate::api::change_feed::{FeedRequest, read_feed};
use crate::catalog::ExecutionContext;

pub(super) fn read_changes(
    source: ExecutionContext<'_>,
    command: DocRef<'_>,
    reply: &mut DocBuilder,
) -> Result<()> {
    let arguments = CommandArguments::from_command(command, &["since", "under", "index", "limit"])?;
    let request = FeedRequest {
        collection: arguments.collection()?,
        since: arguments.string("since")?,
        under: arguments.value("under"),
        index: arguments.string("index")?,
        limit: arguments.count("limit")?.filter(|limit| *limit > 0),
    };
    let mut feed_reply = read_feed(source, request)?;
    reply.begin_array("changes");
    for document in feed_reply.take_documents() {
        let document = document?;
        let mut change = DocBuilder::new();
        change.append("_id", document.stored_id()?);
        change.append_document("document", document);
        reply::push(reply, DocRef::stored(&change.finish()).into())?;
    }
    for &id in &feed_reply.difference.deleted_ids {
        let mut change = DocBuilder::new();
        change.append("_id", id);
        change.append("deleted", true.into());
        reply::push(reply, DocRef::stored(&change.finish()).into())?;
    }
    reply.end();
    reply.append_str("next", &feed_reply.token);
    reply.append("more", feed_reply.has_more.into());
    Ok(())
}
