//! cladedb's text index, through `$text`.

use std::path::Path;

use anyhow::{Context, Result};
use cladedb::bson::Document;
use cladedb::{Database, Snapshot, doc};

use super::TextEngine;
use crate::datasets::checksum::ONE;
use crate::datasets::corpus::Corpus;
use crate::datasets::text::{QueryKind, TextRequest};
use crate::engines::embedded;
use crate::harness::runner::{Candidate, timed};

const COLLECTION: &str = "nodes";
const INDEX: &str = "text_text";

pub struct CladeText<'c> {
    db: Database,
    corpus: &'c Corpus,
}

impl<'c> CladeText<'c> {
    pub fn load(directory: &Path, corpus: &'c Corpus) -> Result<Self> {
        let db = embedded::open(directory)?;
        let indexes = [doc! { "key": { "parent": "tree" } }];
        embedded::load(&db, COLLECTION, &indexes, corpus.records.iter(), |record, document| {
            document.append("_id", record.id.value.as_ref());
            if let Some(&parent) = record.parents.first() {
                document.append("parent", corpus.records[parent].id.value.as_ref());
            }
            document.append_str("text", &record.text);
            embedded::append_int(document, "size", record.size);
            Ok(())
        })?;
        Ok(Self { db, corpus })
    }

    /// Returns the number of documents that have `word`, which is 0 for a stop word.
    pub fn count_documents(&self, word: &str) -> Result<u64> {
        let request = TextRequest { kind: QueryKind::Count, words: [word; 2], root: 0 };
        self.answer_request(&self.db.snapshot(), &request)
    }

    fn answer_request(&self, snapshot: &Snapshot, request: &TextRequest) -> Result<u64> {
        let (nodes, [first, second]) = (snapshot.collection::<Document>(COLLECTION), request.words);
        let filter = match request.kind {
            QueryKind::Count => {
                return Ok(nodes.count_documents(doc! { "$text": { "$search": first } })?);
            }
            QueryKind::Term => doc! { "$text": { "$search": first } },
            QueryKind::And => {
                doc! { "$text": { "$search": format!("{first} {second}"), "$operator": "and" } }
            }
            QueryKind::Phrase => doc! { "$text": { "$search": format!("\"{first} {second}\"") } },
            QueryKind::Top10 => {
                let matches =
                    nodes.find(doc! { "$text": { "$search": format!("{first} {second}") } });
                let best = matches.sort(doc! { "score": { "$meta": "textScore" } }).limit(10);
                return Ok(embedded::hits(best.run_raw()?)? / ONE);
            }
            QueryKind::Subtree => {
                let root = self.corpus.records[request.root].id.bson.clone();
                doc! { "$text": { "$search": first }, "_id": { "$subtreeOf": root } }
            }
        };
        embedded::hits(nodes.find(filter).run_raw()?)
    }
}

impl TextEngine for CladeText<'_> {
    fn list_candidates(&self, _kind: QueryKind) -> Vec<Candidate> {
        vec![Candidate { engine: "cladedb", schema: "text" }]
    }

    fn rebuild_index(&mut self) -> Result<f64> {
        let nodes = self.db.collection::<Document>(COLLECTION);
        if nodes
            .list_indexes()?
            .iter()
            .any(|index| index.get_str("name").is_ok_and(|it| it == INDEX))
        {
            nodes.drop_index(INDEX)?;
        }
        self.db.checkpoint()?;
        let build = || {
            nodes.create_index(doc! { "key": { "text": "text" } })?;
            Ok(self.db.checkpoint()?)
        };
        Ok(timed(build)?.1)
    }

    fn finish_index(&mut self) -> Result<u64> {
        let collections = self.db.stats()?.collections;
        let mut indexes = collections.iter().flat_map(|collection| &collection.indexes);
        Ok(indexes.find(|index| index.name == INDEX).context("the text index is missing")?.bytes)
    }

    fn answer_requests(&self, _schema: &str, requests: &[&TextRequest]) -> Result<Vec<u64>> {
        let snapshot = self.db.snapshot();
        requests.iter().map(|request| self.answer_request(&snapshot, request)).collect()
    }
}
