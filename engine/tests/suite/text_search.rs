//! The text index against a naive model, under every plan.

use std::collections::{BTreeMap, BTreeSet};

use cladedb::bson::Document;
use cladedb::{Collection, Error, Options, Result, doc};
use cladedb_index::TextQuery;
use cladedb_index::memory::MemoryCollection;
use cladedb_index::text::TextKind;
use fastrand::Rng;

use crate::support::{assert_sound, first_batch, fresh, get_first_seed, refusal};

/// Each word with its term. A stop word has none. Earlier words are more frequent.
const VOCABULARY: [(&str, Option<&str>); 14] = [
    ("tree", Some("tree")),
    ("the", None),
    ("running", Some("run")),
    ("trees", Some("tree")),
    ("of", None),
    ("car", Some("car")),
    ("run", Some("run")),
    ("automobiles", Some("car")),
    ("happy", Some("happi")),
    ("rung", Some("rung")),
    ("theory", Some("theori")),
    ("carpet", Some("carpet")),
    ("leaf", Some("leaf")),
    ("zebra", Some("zebra")),
];
const TITLE_WEIGHT: f64 = 3.0;

type Words = Vec<&'static str>;

fn get_term(word: &str) -> Option<&'static str> {
    VOCABULARY.iter().find(|(known, _)| *known == word)?.1
}

fn generate_words(rng: &mut Rng, counts: std::ops::Range<usize>) -> Words {
    (0..rng.usize(counts))
        .map(|_| VOCABULARY[(rng.f64().powi(3) * VOCABULARY.len() as f64) as usize].0)
        .collect()
}

/// The title and then the notes of a document.
struct ModelDocument(Vec<Words>);

impl ModelDocument {
    fn generate(rng: &mut Rng) -> Self {
        let max_length = if rng.u8(..100) == 0 { 900 } else { 6 };
        Self((0..rng.usize(1..4)).map(|_| generate_words(rng, 0..max_length)).collect())
    }

    fn to_document(&self, id: i32) -> Document {
        let notes: Vec<_> = self.0[1..].iter().map(|words| words.join(", ")).collect();
        let parent = (id >= 3).then_some(id % 3);
        doc! { "_id": id, "parent": parent, "kind": id % 20, "title": self.0[0].join(" ").to_uppercase(), "notes": notes }
    }

    /// Returns the weighted number of words whose term `is_counted`.
    fn count_frequency(&self, is_counted: impl Fn(&str) -> bool) -> f64 {
        let count = |words: &Words| {
            words.iter().filter(|it| get_term(it).is_some_and(&is_counted)).count() as f64
        };
        count(&self.0[0]) * TITLE_WEIGHT + self.0[1..].iter().map(count).sum::<f64>()
    }

    fn count_length(&self) -> f64 {
        self.0.iter().flatten().filter_map(|word| get_term(word)).count() as f64
    }

    fn contains_phrase(&self, phrase: &Words) -> bool {
        self.0.iter().any(|words| words.windows(phrase.len()).any(|window| window == phrase))
    }
}

#[derive(Debug)]
struct ModelQuery {
    words: Words,
    prefix: Option<&'static str>,
    phrase: Words,
    negated_words: Words,
    negated_phrase: Words,
    requires_all: bool,
}

impl ModelQuery {
    fn generate(rng: &mut Rng) -> Self {
        let mut generate_rarely =
            |counts| if rng.u8(..4) == 0 { generate_words(rng, counts) } else { Vec::new() };
        let (phrase, negated_words, negated_phrase) =
            (generate_rarely(1..4), generate_rarely(1..2), generate_rarely(2..3));
        Self {
            words: (0..rng.usize(0..4)).map(|_| rng.choice(VOCABULARY).unwrap().0).collect(),
            prefix: rng
                .choice(["r", "runn", "car", "auto", "the", "happy", "trees"])
                .filter(|_| rng.u8(..4) == 0),
            phrase,
            negated_words,
            negated_phrase,
            requires_all: rng.bool(),
        }
    }

    fn to_filter(&self) -> Document {
        let search = format!(
            "{} \"{}\" -{} -\"{}\" {}",
            self.words.join(" "),
            self.phrase.join(" "),
            self.negated_words.join(" -"),
            self.negated_phrase.join(" "),
            self.prefix.unwrap_or_default()
        );
        let operator = if self.requires_all { "and" } else { "or" };
        doc! { "$text": { "$search": search, "$operator": operator, "$prefix": self.prefix.is_some() } }
    }

    /// Returns the BM25 score of each match.
    fn evaluate(&self, documents: &BTreeMap<i32, ModelDocument>) -> BTreeMap<i32, f64> {
        let terms: BTreeSet<_> =
            self.words.iter().chain(&self.phrase).filter_map(|it| get_term(it)).collect();
        let list_frequencies = |document: &ModelDocument| -> Vec<f64> {
            let of_prefix = self.prefix.map(|prefix| {
                let words = document.0.iter().flatten().filter(|word| word.starts_with(prefix));
                let terms: BTreeSet<_> =
                    words.chain([&prefix]).filter_map(|it| get_term(it)).collect();
                document.count_frequency(|term| terms.contains(term))
            });
            terms
                .iter()
                .map(|term| document.count_frequency(|it| it == *term))
                .chain(of_prefix)
                .collect()
        };
        let frequencies: Vec<_> = documents.values().map(list_frequencies).collect();
        let document_count = documents.len() as f64;
        let average_length =
            documents.values().map(ModelDocument::count_length).sum::<f64>() / document_count;
        let inverse_frequencies: Vec<_> = (0..frequencies[0].len())
            .map(|index| frequencies.iter().filter(|it| it[index] > 0.0).count() as f64)
            .map(|count| (1.0 + (document_count - count + 0.5) / (count + 0.5)).ln())
            .collect();
        let mut scores = BTreeMap::new();
        for ((id, document), frequencies) in documents.iter().zip(&frequencies) {
            let is_negated =
                |term: &str| self.negated_words.iter().any(|it| get_term(it) == Some(term));
            if frequencies.iter().any(|it| *it > 0.0)
                && !(self.requires_all && frequencies.contains(&0.0))
                && document.count_frequency(is_negated) == 0.0
                && (self.phrase.is_empty() || document.contains_phrase(&self.phrase))
                && (self.negated_phrase.is_empty()
                    || !document.contains_phrase(&self.negated_phrase))
            {
                let norm = 1.2 * (0.25 + 0.75 * document.count_length() / average_length);
                let terms = frequencies.iter().zip(&inverse_frequencies);
                scores.insert(
                    *id,
                    terms.map(|(count, idf)| idf * count * 2.2 / (count + norm)).sum(),
                );
            }
        }
        scores
    }
}

fn collect_scores(documents: impl Iterator<Item = Result<Document>>) -> Vec<(i32, f64)> {
    let documents = documents.map(Result::unwrap);
    documents.map(|it| (it.get_i32("_id").unwrap(), it.get_f64("score").unwrap())).collect()
}

fn check_query(
    collection: &Collection<Document>,
    model: &BTreeMap<i32, ModelDocument>,
    rng: &mut Rng,
) {
    let query = ModelQuery::generate(rng);
    let (mut filter, mut expected) = (query.to_filter(), query.evaluate(model));
    if rng.u8(..3) == 0 {
        filter.insert("_id", doc! { "$subtreeOf": 1 });
        expected.retain(|id, _| id % 3 == 1);
    }
    if rng.u8(..3) == 0 {
        filter.insert("kind", 4);
        expected.retain(|id, _| id % 20 == 4);
    }
    let score = doc! { "score": { "$meta": "textScore" } };
    let find_ranked = || collection.find(&filter).projection(&score).sort(&score);
    let ranked = collect_scores(find_ranked().run().unwrap());
    assert_eq!(ranked.len(), expected.len(), "{filter}");
    assert!(ranked.is_sorted_by(|left, right| left.1 >= right.1), "{filter}");
    for (id, score) in &ranked {
        assert!(expected.get(id).is_some_and(|it| (it - score).abs() < 1e-9), "{filter}: {id}");
    }
    assert_eq!(collection.count_documents(&filter).unwrap(), expected.len() as u64, "{filter}");
    let (skip, limit) = (rng.usize(..3), rng.usize(1..12));
    let page = collect_scores(find_ranked().skip(skip as u64).limit(limit as u64).run().unwrap());
    assert!(page.iter().eq(ranked.iter().skip(skip).take(limit)), "{filter}");
    for plan in 0.. {
        match find_ranked().hint(doc! { "$plan": plan }).run() {
            Err(Error::IndexNotFound(_)) if plan > 1 => break,
            results => {
                assert_eq!(collect_scores(results.unwrap()), ranked, "{filter}, plan {plan}")
            }
        }
    }
}

#[test]
fn searches_agree_with_the_model_through_builds_and_writes() -> Result<()> {
    for seed in (get_first_seed()..).take(3) {
        let mut rng = Rng::with_seed(seed);
        // The small budget makes a build take several runs.
        let db = Options::new().memory_budget(256 << 10).open_temporary()?;
        let collection = db.collection::<Document>("c");
        let mut model: BTreeMap<_, _> =
            (0..700).map(|id| (id, ModelDocument::generate(&mut rng))).collect();
        collection.insert_many(model.iter().map(|(id, document)| document.to_document(*id)))?;
        collection.ensure_tree("parent")?;
        collection.create_index(doc! { "key": { "kind": 1 } })?;
        collection.create_index(doc! {
            "key": { "title": "text", "notes": "text" },
            "weights": { "title": TITLE_WEIGHT },
            "synonyms": [["car", "automobile"]],
            "deferred": seed % 3 == 2,
        })?;
        for _ in 0..4 {
            (0..25).for_each(|_| check_query(&collection, &model, &mut rng));
            assert_sound(&db);
            db.transaction(|txn| {
                for _ in 0..150 {
                    let id = rng.i32(3..1400);
                    if rng.u8(..4) == 0 {
                        model.remove(&id);
                        collection.with(txn).delete(id)?;
                    } else {
                        model.insert(id, ModelDocument::generate(&mut rng));
                        collection.with(txn).save(model[&id].to_document(id))?;
                    }
                }
                Ok(())
            })?;
        }
        collection.delete_many(doc! {})?;
        assert_eq!(collection.search("tree r").match_prefix().run()?.count(), 0);
        assert_sound(&db);
    }
    Ok(())
}

fn search_ids(collection: &Collection<Document>, terms: &str) -> Vec<i32> {
    let hits = collection.search(terms).run().unwrap();
    hits.map(|hit| hit.unwrap().document.get_i32("_id").unwrap()).collect()
}

#[test]
fn tokens_ignore_case_diacritics_and_punctuation() {
    let (_db, collection) = fresh();
    collection.create_index(doc! { "key": { "$**": "text" } }).unwrap();
    let long_word = "é".repeat(400);
    let texts = [
        "Cafe\u{301}—ﬁle",
        "the user’s 'guide'",
        "ΟΔΟΣ 東京",
        "pre-market snake_case a\0b",
        &long_word,
    ];
    let documents =
        (0..).zip(texts).map(|(id, text)| doc! { "_id": id, "nested": [{ "text": text }] });
    collection.insert_many(documents).unwrap();
    for (terms, expected) in [
        ("CAFÉ", &[0][..]),
        ("\"cafe file\"", &[0]),
        ("users", &[1]),
        ("\"the user's guide\"", &[1]),
        ("οδός", &[2]),
        ("\"東京\"", &[2]),
        ("post-market", &[3]),
        ("market -post-market", &[]),
        ("snake", &[]),
        ("\"b", &[3]),
        (&long_word, &[4]),
        ("the", &[]),
        ("-cafe", &[]),
        ("", &[]),
    ] {
        assert_eq!(search_ids(&collection, terms), expected, "{terms}");
    }
}

#[test]
fn the_smaller_of_the_subtree_and_the_postings_drives_the_search() -> Result<()> {
    let (_db, collection) = fresh();
    collection.ensure_tree("parent")?;
    collection.create_index(doc! { "key": { "title": "text" } })?;
    let mut load = collection.load();
    for id in 0..5000 {
        let title = if id == 77 { "common rare" } else { "common" };
        load.push(doc! { "_id": id, "parent": (id > 0).then_some(id / 4), "title": title })?;
    }
    load.finish()?;
    for (term, root, expected_index) in [("common", 1000, "parent_tree"), ("rare", 1, "title_text")]
    {
        let filter = doc! { "$text": { "$search": term }, "_id": { "$subtreeOf": root } };
        let explained = collection.find(filter).explain()?;
        let plan = explained.get_document("queryPlanner")?.get_document("winningPlan")?;
        assert!(plan.get_array("steps")?[0].to_string().contains(expected_index), "{explained}");
        assert!(
            explained.get_document("executionStats")?.get_i64("totalDocsExamined")? <= 5,
            "{explained}"
        );
    }
    let best = collection.find(doc! { "$text": { "$search": "common rare" } });
    let explained = best.sort(doc! { "score": { "$meta": "textScore" } }).limit(3).explain()?;
    assert_eq!(explained.get_document("executionStats")?.get_i64("totalDocsExamined")?, 3);
    Ok(())
}

#[test]
fn pipelines_sort_by_the_score_and_bad_input_names_its_cause() {
    let (db, collection) = fresh();
    collection
        .create_index(
            doc! { "key": { "title": "text" }, "default_language": "fr", "stopWords": ["Le"] },
        )
        .unwrap();
    collection
        .insert_many([
            doc! { "_id": 1, "title": "le cheval blanc" },
            doc! { "_id": 2, "title": "l'écurie des chevaux" },
            doc! { "_id": 3, "title": "chevaux" },
        ])
        .unwrap();
    assert_eq!(
        (search_ids(&collection, "le"), search_ids(&collection, "ecurie")),
        (vec![], vec![2])
    );
    let text = doc! { "$text": { "$search": "cheval" } };
    let score = doc! { "score": { "$meta": "textScore" } };
    let pipeline =
        [doc! { "$match": &text }, doc! { "$project": &score }, doc! { "$sort": &score }];
    let results = first_batch(&db, doc! { "aggregate": "c", "pipeline": pipeline.to_vec() });
    assert_eq!(results.iter().map(|it| it.get_i32("_id").unwrap()).collect::<Vec<_>>(), [3, 1, 2]);
    assert_eq!(
        collection
            .count_documents(doc! { "$or": [{ "$text": { "$search": "blanc" } }, { "_id": 3 }] })
            .unwrap(),
        2
    );

    let find_text = |operand: Document| doc! { "find": "c", "filter": { "$text": operand } };
    let create_index = |index: Document| doc! { "createIndexes": "other", "indexes": [index] };
    for (command, expected) in [
        (doc! { "find": "c", "sort": &score }, "needs $text"),
        (doc! { "find": "other", "filter": &text }, "no text index"),
        (doc! { "create": "other", "validator": &text }, "$text"),
        (
            doc! { "aggregate": "c", "pipeline": [{ "$limit": 1 }, { "$match": &text }] },
            "start of a pipeline",
        ),
        (find_text(doc! { "$search": 1 }), "$search"),
        (find_text(doc! { "$search": "a", "$caseSensitive": true }), "$caseSensitive"),
        (find_text(doc! { "$search": "a", "$language": "en" }), "french"),
        (find_text(doc! { "$search": "a ".repeat(2000) }), "at most 1024"),
        (create_index(doc! { "key": { "a": "text", "b": 1 } }), "b must be"),
        (create_index(doc! { "key": { "a": "text" }, "weights": { "a": 0 } }), "weight of a"),
        (create_index(doc! { "key": { "a": "text" }, "default_language": "latin" }), "english"),
        (
            create_index(doc! { "key": { "a": "text" }, "synonyms": [["new york", "nyc"]] }),
            "single words",
        ),
    ] {
        let (_, message) = refusal(&db, command);
        assert!(message.contains(expected), "{expected}: {message}");
    }
}

#[test]
fn a_deferred_index_catches_up_for_a_search_in_a_transaction() -> Result<()> {
    let (db, collection) = fresh();
    collection.create_index(doc! { "key": { "title": "text" }, "deferred": true })?;
    let filter = doc! { "$text": { "$search": "trees" } };
    db.transaction(|txn| {
        let collection = collection.with(txn);
        collection.insert_one(doc! { "title": "tree" })?;
        assert_eq!(collection.search("trees").run()?.count(), 1);
        collection.insert_one(doc! { "title": "tree" })?;
        assert_eq!(collection.delete_many(&filter)?.deleted_count, 2);
        Ok(())
    })?;
    collection.insert_one(doc! { "title": "tree" })?;
    assert_eq!(
        first_batch(&db, doc! { "aggregate": "c", "pipeline": [{ "$match": &filter }] }).len(),
        1
    );
    Ok(())
}

#[test]
fn a_damaged_block_is_reported_and_causes_no_panic() -> Result<()> {
    const POSTINGS_TABLE: u32 = 0;
    let mut rng = Rng::with_seed(get_first_seed());
    let definition = doc! { "key": { "title": "text", "notes": "text" } };
    let mut collection = MemoryCollection::open(&TextKind, &definition)?;
    let generate = |id| doc! { "_id": id, "title": generate_words(&mut rng, 1..9).join(" ") };
    collection.load((0..40).map(generate))?;
    let (key, block) = {
        let mut blocks = collection.read().tree(POSTINGS_TABLE).with_prefix(b"tree\0")?;
        blocks.next()?.map(|(key, block)| (key.to_vec(), block.to_vec())).unwrap()
    };
    let mut query = TextQuery::default();
    (query.search, query.is_prefix) = ("\"trees the tree\" -\"tree run\" tr".into(), true);
    for (offset, mask) in (0..block.len()).flat_map(|offset| [(offset, 0x01), (offset, 0xff)]) {
        let mut damaged = block.clone();
        damaged[offset] ^= mask;
        collection.write().put(POSTINGS_TABLE, &key, &damaged)?;
        assert!(!collection.verify().is_ok_and(|problems| problems.is_empty()), "offset {offset}");
        let searcher = collection.index().text_searcher().unwrap();
        let result = searcher
            .search(collection.read(), &query)
            .and_then(|it| it.find_best(3, &mut |_| Ok(true)));
        assert!(matches!(result, Ok(_) | Err(Error::Inconsistent(_))), "offset {offset}");
    }
    Ok(())
}
