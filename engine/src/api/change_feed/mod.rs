//! The change feed: what a client must store and remove to update its copy of a collection or of a
//! subtree. `catalog/journal.rs` has the stored form.

mod former_tree;
mod reader;
mod replica_commands;
mod subtree;
mod token;

use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::time::Duration;

use bson::{Bson, Document, doc};
use cladedb_index::{Error, Result, Value};
use compact_str::CompactString;
use serde::de::DeserializeOwned;

use super::cursor::ResultIterator;
use super::decode::make_decoder;
use crate::catalog::{Ambiguity, ExecutionContext};
use crate::{Collection, Cursor, Database, IntoId, Snapshot, WriteAccess};
use reader::FeedReply;
pub(crate) use reader::{FeedRequest, read_feed};

impl<T, A: WriteAccess> Collection<T, A> {
    /// Enables the change feed, or changes its `retention`, which is rounded up to whole seconds.
    /// It creates a missing collection, and takes constant time. To disable the feed, pass
    /// `changeFeed: false` to [`set_options`](Self::set_options).
    pub fn enable_change_feed(&self, retention: Duration) -> Result<()> {
        let seconds = i64::try_from(retention.as_nanos().div_ceil(1_000_000_000));
        let options = doc! { "changeFeed": { "retainSeconds": seconds.unwrap_or(i64::MAX) } };
        self.access().write(|writer| match writer.source().catalog.collection(self.name()) {
            Some(_) => writer.set_collection_options(self.name(), &options),
            None => writer.create_collection_with(self.name(), &options),
        })
    }
}

impl<T> Collection<T, Database> {
    /// Starts a read of the change feed, as of the latest commit.
    ///
    /// ```
    /// use std::time::Duration;
    /// use cladedb::{Database, FeedEvent, Result, bson::Document, doc};
    ///
    /// let files = Database::temporary()?.collection::<Document>("files");
    /// files.enable_change_feed(Duration::from_secs(86_400))?;
    /// files.insert_many([doc! { "_id": 1 }, doc! { "_id": 2 }])?;
    /// let first_copy = files.changes().run()?;
    /// let token = first_copy.token().to_owned();
    /// assert_eq!(first_copy.count(), 2);
    ///
    /// files.delete(1)?;
    /// let events = files.changes().since(&*token).run()?.collect::<Result<Vec<_>>>()?;
    /// assert_eq!(events, [FeedEvent::Deleted(1.into())]);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn changes(&self) -> ChangeQuery<'_, T> {
        ChangeQuery::new(self.access().snapshot(), self.name())
    }
}

impl<T> Collection<T, &Snapshot> {
    /// Starts a read of the change feed, as of this snapshot.
    pub fn changes(&self) -> ChangeQuery<'_, T> {
        ChangeQuery::new(Snapshot::clone(self.access()), self.name())
    }
}

/// One step of updating a copy.
#[derive(Clone, Debug, PartialEq)]
pub enum FeedEvent<T> {
    /// Store this document, in place of any other with its `_id`.
    Changed(T),
    /// Remove the document with this `_id`, if the copy has it.
    Deleted(Bson),
}

/// A read of the change feed that is being configured. See [`Collection::changes`].
#[derive(derive_more::Debug)]
#[must_use = "a query does nothing until it is run"]
pub struct ChangeQuery<'a, T> {
    snapshot: Snapshot,
    collection: &'a str,
    since: Option<&'a str>,
    under: Option<Result<Value>>,
    index: Option<&'a str>,
    limit: Option<u64>,
    #[debug(skip)]
    document_type: PhantomData<fn() -> T>,
}

impl<'a, T> ChangeQuery<'a, T> {
    fn new(snapshot: Snapshot, collection: &'a str) -> Self {
        let (since, under, index, limit) = (None, None, None, None);
        Self { snapshot, collection, since, under, index, limit, document_type: PhantomData }
    }

    /// Reads the changes after the read that returned `token`. Without one, every document is a
    /// change.
    pub fn since(self, token: impl Into<Option<&'a str>>) -> Self {
        Self { since: token.into(), ..self }
    }

    /// Reads the changes of the subtree of `id`, that node included. An unknown `id` has an empty
    /// subtree. The collection needs a tree index.
    pub fn under(self, id: impl IntoId) -> Self {
        Self { under: Some(id.into_id()), ..self }
    }

    /// Chooses among several tree indexes, by name or by parent field.
    pub fn index(self, field_or_name: &'a str) -> Self {
        Self { index: Some(field_or_name), ..self }
    }

    /// Returns at most `limit` events, or all if it is 0. It cannot go with [`under`](Self::under).
    pub fn limit(self, limit: u64) -> Self {
        Self { limit: Some(limit).filter(|limit| *limit > 0), ..self }
    }

    /// Returns the changed documents, and then the deleted ids. No `_id` occurs twice.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidChangeToken`] if the token has expired, or is from another collection,
    /// subtree or history. The client must then discard its copy and read with no token.
    pub fn run(self) -> Result<ChangeCursor<FeedEvent<T>>>
    where
        T: DeserializeOwned + 'static,
    {
        self.open_cursor(|_, request, mut reply| {
            let decode = make_decoder(&CompactString::new(request.collection));
            let changed = reply.take_documents().map(move |it| decode(it).map(FeedEvent::Changed));
            let deleted = reply.difference.deleted_ids.into_iter();
            Ok(Box::new(changed.chain(deleted.map(|id| id.to_bson().map(FeedEvent::Deleted)))))
        })
    }

    /// Returns MongoDB `update` and `delete` commands that bring a copy up to date, in an order
    /// that the copy's own tree index accepts. The `comment` of the last one is the new token.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). A [`limit`](Self::limit) is an error too, because a part of the
    /// changes need not form a tree.
    pub fn run_as_commands(self) -> Result<ChangeCursor<Document>> {
        if self.limit.is_some() {
            let message = "commands cover the whole difference, so they take no \"limit\"";
            return Err(Error::InvalidArgument(message.into()));
        }
        self.open_cursor(|source, request, reply| {
            let nodes = reader::find_tree(source, request, Ambiguity::UseFirst)?;
            Ok(Box::new(replica_commands::generate_commands(reply, nodes)?))
        })
    }

    fn open_cursor<I: 'static>(
        self,
        open: impl for<'s> FnOnce(
            ExecutionContext<'s>,
            FeedRequest<'_>,
            FeedReply<'s>,
        ) -> Result<ResultIterator<'s, I>>,
    ) -> Result<ChangeCursor<I>> {
        let Self { snapshot, collection, since, index, limit, under, .. } = self;
        let root_id = under.transpose()?;
        let under = root_id.as_ref().map(Value::as_ref);
        let request = FeedRequest { collection, since, under, index, limit };
        let (mut token, mut has_more) = (String::new(), false);
        let items = Cursor::lazy(snapshot, |source| {
            let reply = read_feed(source, request)?;
            token.clone_from(&reply.token);
            has_more = reply.has_more;
            open(source, request, reply)
        })?;
        Ok(ChangeCursor { items, token, has_more })
    }
}

/// A lazy cursor over one read of the change feed. It sees one commit throughout.
#[derive(derive_more::Debug)]
#[must_use = "a cursor does nothing until it is iterated"]
pub struct ChangeCursor<I> {
    #[debug(skip)]
    items: Cursor<I>,
    token: String,
    has_more: bool,
}

impl<I> ChangeCursor<I> {
    /// The token for the next read. Keep it only once every item has been applied.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Whether the `limit` left changes out. If not, the updated copy equals the source.
    pub fn has_more(&self) -> bool {
        self.has_more
    }
}

impl<I: 'static> Iterator for ChangeCursor<I> {
    type Item = Result<I>;

    #[inline]
    fn next(&mut self) -> Option<Result<I>> {
        self.items.next()
    }
}

impl<I: 'static> FusedIterator for ChangeCursor<I> {}
