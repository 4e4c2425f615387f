//! What a deferred multikey index saves on documents with 1,000 keywords.

use anyhow::{Result, ensure};
use cladedb::bson::{Document, doc};
use fastrand::Rng;
use tempfile::TempDir;

use crate::datasets::generate;
use crate::engines::embedded;
use crate::harness::Session;
use crate::harness::report::{Limit, Unit};
use crate::harness::runner::{quantile, timed};

const KEYWORDS: usize = 1000;
const DOCUMENTS: f64 = 300.0;

/// Inserts the documents one by one and then searches them, and returns the nanoseconds of the
/// inserts and of the search, each with its checkpoint.
fn insert_and_search(
    session: &Session,
    documents: &[Document],
    deferred: bool,
) -> Result<[f64; 2]> {
    let dir = TempDir::new_in(&session.scratch)?;
    let db = embedded::open(dir.path())?;
    let articles = db.collection::<Document>("articles");
    articles.create_index(doc! { "key": { "words": 1 }, "name": "words", "deferred": deferred })?;
    let ((), inserting) = timed(|| {
        documents.iter().try_for_each(|document| articles.insert_one(document).map(drop))?;
        Ok(db.checkpoint()?)
    })?;
    let word = &documents[0].get_array("words")?[0];
    let (found, searching) = timed(|| {
        let found = articles.find(doc! { "words": word }).hint("words").count()?;
        db.checkpoint()?;
        Ok(found)
    })?;
    let has_word =
        |document: &&Document| document.get_array("words").is_ok_and(|all| all.contains(word));
    ensure!(found == documents.iter().filter(has_word).count() as u64, "wrong count of {word}");
    Ok([inserting, searching])
}

pub fn run(session: &mut Session) -> Result<()> {
    let (run_length, rng) = (session.options.run_length(), &mut Rng::with_seed(11));
    let document = |id| doc! { "_id": id, "words": Vec::from_iter((0..KEYWORDS).map(|_| generate::word(rng))) };
    let documents: Vec<Document> =
        (0..(DOCUMENTS * run_length.share).ceil() as i32).map(document).collect();
    let mut times: [Vec<f64>; 3] = Default::default();
    for _ in 0..run_length.rounds {
        let [eager, _] = insert_and_search(session, &documents, false)?;
        let [deferred, catching_up] = insert_and_search(session, &documents, true)?;
        for (times, time) in times.iter_mut().zip([eager, deferred, deferred + catching_up]) {
            times.push(time / documents.len() as f64);
        }
    }
    let [eager, deferred, caught_up] = times.map(|mut times| quantile(&mut times, 0.5));
    let [a, b, c] = [eager, deferred, caught_up].map(|time| Unit::Nanoseconds.show(time));
    let note = format!("an insert: {a} eager, {b} deferred, {c} with catching up");
    Ok(session.report.cost("deferring", eager / deferred, Unit::Ratio, Limit::None, &note)?)
}
