//! The change feed: convergence against a model, tokens, and every kind of write.

mod model;
mod tokens;
mod writes;

use std::collections::BTreeMap;
use std::time::Duration;

use cladedb::bson::Document;
use cladedb::{Collection, Database, Error, FeedEvent, doc};

const RETENTION: Duration = Duration::from_secs(3600);

type Documents = BTreeMap<i32, Document>;

/// The collection `c`, with a change feed and a tree index.
fn create_feed(db: &Database, on_delete: &str) -> Collection<Document> {
    let collection = db.collection("c");
    collection.ensure_tree_with("parent", doc! { "onDelete": on_delete }).unwrap();
    collection.enable_change_feed(RETENTION).unwrap();
    collection
}

fn read_documents(collection: &Collection<Document>) -> Documents {
    let documents = collection.find(doc! {}).run().unwrap().map(Result::unwrap);
    documents.map(|document| (document.get_i32("_id").unwrap(), document)).collect()
}

#[derive(Clone, Default)]
struct Client {
    under: Option<i32>,
    token: Option<String>,
    copy: Documents,
    has_more: bool,
}

impl Client {
    fn from_subtree(root: i32) -> Self {
        Self { under: Some(root), ..Self::default() }
    }

    /// Applies one reply, and returns the ids that it listed, in order.
    fn sync(&mut self, collection: &Collection<Document>, limit: u64) -> cladedb::Result<Vec<i32>> {
        let query = collection.changes().since(self.token.as_deref()).limit(limit);
        let mut changes = match self.under {
            Some(root) => query.under(root).run()?,
            None => query.run()?,
        };
        let mut ids = Vec::new();
        for event in &mut changes {
            let (id, document) = match event? {
                FeedEvent::Changed(document) => (document.get_i32("_id").unwrap(), Some(document)),
                FeedEvent::Deleted(id) => (id.as_i32().unwrap(), None),
            };
            self.copy.remove(&id);
            self.copy.extend(document.map(|document| (id, document)));
            ids.push(id);
        }
        ids.sort_unstable();
        assert!(ids.is_sorted_by(|a, b| a < b), "an id is repeated: {ids:?}");
        assert!(limit == 0 || ids.len() as u64 <= limit);
        (self.token, self.has_more) = (Some(changes.token().to_owned()), changes.has_more());
        Ok(ids)
    }

    #[track_caller]
    fn assert_syncs(&mut self, collection: &Collection<Document>, expected_ids: &[i32]) {
        assert_eq!(self.sync(collection, 0).unwrap(), expected_ids);
    }

    #[track_caller]
    fn assert_rejected(&self, collection: &Collection<Document>, expected_text: &str) {
        let error = self.clone().sync(collection, 0).unwrap_err();
        assert!(matches!(error, Error::InvalidChangeToken(_)), "{error}");
        assert!(error.to_string().contains(expected_text), "{error}");
    }
}
