//! Keyword search over a tree of notes, with stemming, synonyms and ranking.
//!
//! ```text
//! cargo run --features text --example keyword_search -- mending automobiles
//! ```

use cladedb::{Collection, Database, Result, SearchHit, doc};
use serde::{Deserialize, Serialize};

/// The `_id` of the note under which the notes on the garage are.
const GARAGE: i32 = 1;

#[derive(Serialize, Deserialize)]
struct Note {
    #[serde(rename = "_id")]
    id: i32,
    parent: Option<i32>,
    text: String,
}

fn create_notes(db: &Database) -> Result<Collection<Note>> {
    let notes = db.collection("notes");
    notes.ensure_tree("parent")?;
    notes.create_index(doc! {
        "key": { "text": "text" },
        "synonyms": [["car", "automobile"], ["repair", "mend"]],
    })?;
    let rows = [
        (GARAGE, None, "Garage"),
        (2, Some(GARAGE), "Washing the car"),
        (3, Some(GARAGE), "Cars that were repaired"),
        (4, None, "Repairing a bicycle"),
        (5, None, "An automobile museum"),
    ];
    notes.insert_many(rows.map(|(id, parent, text)| Note { id, parent, text: text.into() }))?;
    Ok(notes)
}

/// Returns the best matches of `terms`, among all notes or in the subtree of `root`.
fn search_notes(
    notes: &Collection<Note>,
    terms: &str,
    root: Option<i32>,
    limit: u64,
) -> Result<Vec<SearchHit<Note>>> {
    let filter = root.map_or(doc! {}, |root| doc! { "_id": { "$subtreeOf": root } });
    notes.search(terms).filter(filter).limit(limit).run()?.collect()
}

fn main() -> Result<()> {
    let notes = create_notes(&Database::temporary()?)?;
    let words: Vec<String> = std::env::args().skip(1).collect();
    let terms = if words.is_empty() { "mending automobiles".into() } else { words.join(" ") };
    for (heading, root) in [("All notes", None), ("In the garage", Some(GARAGE))] {
        println!("{heading}:");
        for hit in search_notes(&notes, &terms, root, 10)? {
            println!("  {:.2}  {}", hit.score, hit.document.text);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    fn search_ids(notes: &Collection<Note>, terms: &str, root: Option<i32>) -> Vec<i32> {
        let hits = search_notes(notes, terms, root, u64::MAX).unwrap();
        hits.iter().map(|hit| hit.document.id).collect()
    }

    #[test]
    fn stems_and_synonyms_match_and_rarer_words_rank_higher() -> Result<()> {
        let notes = create_notes(&Database::temporary()?)?;
        assert_eq!(search_ids(&notes, "mending automobiles", None), [3, 4, 2, 5]);
        assert_eq!(search_ids(&notes, "mending automobiles", Some(GARAGE)), [3, 2]);
        assert_eq!(search_ids(&notes, "carpet", None), [0; 0]);
        Ok(())
    }

    /// Runs itself again as the writer, which reports each commit until it is killed.
    #[test]
    fn the_index_is_recovered_after_a_kill() -> Result<()> {
        const WRITE_TO: &str = "KEYWORD_SEARCH_WRITE_TO";
        if let Some(path) = std::env::var_os(WRITE_TO) {
            let notes = create_notes(&Database::open(path)?)?;
            for id in 100..100_000 {
                notes.insert_one(Note { id, parent: None, text: "Running late".into() })?;
                println!("committed");
            }
        }
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("notes.clade");
        let mut writer = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "tests::the_index_is_recovered_after_a_kill", "--nocapture"])
            .env(WRITE_TO, &path)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
        let commit_count =
            lines.by_ref().filter(|line| line.ends_with("committed")).take(50).count();
        writer.kill().unwrap();
        writer.wait().unwrap();

        let db = Database::open(&path)?;
        let runs = search_ids(&db.collection("notes"), "runs", None);
        assert!(commit_count == 50 && runs.len() >= 50);
        assert_eq!(
            runs.len() as u64,
            db.collection::<Note>("notes").count_documents(doc! { "_id": { "$gte": 100 } })?
        );
        assert!(db.check()?.is_ok());
        Ok(())
    }
}
