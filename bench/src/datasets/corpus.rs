//! The documents of the feature rows: WordNet's senses, or a subtree of the taxonomy.

use std::collections::HashMap;
use std::io::BufRead;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cladedb::bson::Bson;
use fastrand::Rng;

use super::checksum::hit;
use super::generate;
use super::generate::Shape;
use super::layout::Layout;
use super::taxonomy::{Node, size_of};

/// An id in the form that each engine takes, so that no query pays to convert it.
#[derive(Debug)]
pub struct Id {
    pub bson: Bson,
    pub value: cladedb::Value,
    pub sql: rusqlite::types::Value,
    pub text: String,
}

impl From<u32> for Id {
    fn from(id: u32) -> Self {
        let id = id as i32;
        Self { bson: id.into(), value: id.into(), sql: id.into(), text: id.to_string() }
    }
}

impl From<&str> for Id {
    fn from(id: &str) -> Self {
        Self { bson: id.into(), value: id.into(), sql: id.to_owned().into(), text: id.into() }
    }
}

pub struct Record {
    pub id: Id,
    /// Positions in the corpus. The first is the parent in the tree, and all are in the DAG.
    pub parents: Vec<usize>,
    /// Keywords, none of them common by design.
    pub words: Vec<String>,
    /// One of a few dozen values: a rank, or a lexicographer's file.
    pub class: String,
    pub text: String,
    pub size: u32,
}

/// Records in the depth-first order of their tree.
pub struct Corpus {
    pub name: &'static str,
    pub records: Vec<Record>,
    counts: Vec<u32>,
}

impl Corpus {
    fn new(name: &'static str, records: Vec<Record>) -> Result<Self> {
        let parent = |record: &Record| record.parents.first().map_or(0, |&at| at as u32 + 1);
        let nodes: Vec<Node> =
            records.iter().zip(1..).map(|(r, id)| Node::leaf(id, parent(r))).collect();
        let Layout { order, place, count, .. } = Layout::new(&nodes)?;
        let mut placed: Vec<(Record, &u32)> = records.into_iter().zip(&place[1..]).collect();
        placed.sort_unstable_by_key(|&(_, place)| place);
        let mut records: Vec<Record> = placed.into_iter().map(|(record, _)| record).collect();
        for record in &mut records {
            record.parents.iter_mut().for_each(|at| *at = place[*at + 1] as usize);
            record.words.sort_unstable();
            record.words.dedup();
        }
        let counts = order.iter().map(|&at| count[at as usize + 1]).collect();
        Ok(Self { name, records, counts })
    }

    /// The subtree whose size is nearest to `len`, with the words of each name as its keywords.
    pub fn of_taxonomy(nodes: &[Node], len: usize) -> Result<Self> {
        let Layout { order, place, count, .. } = Layout::new(nodes)?;
        let ids = nodes.iter().map(|node| node.id as usize);
        let top =
            ids.min_by_key(|&id| count[id].abs_diff(len as u32)).context("there are no rows")?;
        let record = |&at: &u32| {
            let node = nodes[at as usize];
            let parent =
                (node.id as usize != top).then(|| place[node.parent as usize] - place[top]);
            Record {
                id: node.id.into(),
                parents: parent.map(|at| at as usize).into_iter().collect(),
                words: node.name.split_whitespace().map(String::from).collect(),
                class: node.rank.into(),
                text: node.name.into(),
                size: size_of(node.id),
            }
        };
        let subtree = &order[place[top] as usize..][..count[top] as usize];
        Self::new("taxonomy", subtree.iter().map(record).collect())
    }

    /// Reads JSON Lines of `_id`, `parents`, `words`, `lexfile` and `gloss`.
    pub fn read_wordnet(path: &Path) -> Result<Self> {
        let parse = |line: std::io::Result<String>| Ok(serde_json::from_str(&line?)?);
        let read = || {
            let senses: Vec<serde_json::Value> =
                crate::datasets::open(path)?.lines().map(parse).collect::<Result<_>>()?;
            let positions: HashMap<_, _> =
                senses.iter().map(|s| s["_id"].as_str()).zip(0..).collect();
            ensure!(positions.len() == senses.len(), "two senses have the same id");
            let record = |(sense, number): (&serde_json::Value, u32)| {
                let texts =
                    |field: &str| sense[field].as_array().map(|a| a.iter().map(|v| v.as_str()));
                Some(Record {
                    id: sense["_id"].as_str()?.into(),
                    parents: texts("parents")?
                        .map(|id| positions.get(&id).copied())
                        .collect::<Option<_>>()?,
                    words: texts("words")?
                        .map(|word| word.map(String::from))
                        .collect::<Option<_>>()?,
                    class: format!("lexfile {}", sense["lexfile"].as_u64()?),
                    text: sense["gloss"].as_str()?.into(),
                    size: size_of(number),
                })
            };
            let records = senses.iter().zip(1..).map(|line| {
                record(line).with_context(|| format!("line {} lacks a field or a parent", line.1))
            });
            Self::new("wordnet", records.collect::<Result<_>>()?)
        };
        read().with_context(|| format!("cannot read WordNet from {}", path.display()))
    }

    /// A stand-in for WordNet, with string ids and a second parent for one sense in 37.
    pub fn generate_wordnet(len: usize) -> Result<Self> {
        let mut corpus = Self::of_taxonomy(&generate::tree(Shape::Bushy, len), len)?;
        corpus.name = "wordnet";
        let rng = &mut Rng::with_seed(2);
        for (at, record) in corpus.records.iter_mut().enumerate() {
            record.id = format!("n{:0>8}", record.id.text).as_str().into();
            record.text = (0..10).map(|_| generate::word(rng)).collect::<Vec<_>>().join(" ");
            // Every edge leads to an earlier record, so there is no cycle.
            let other = rng.choice(0..at).filter(|other| !record.parents.contains(other));
            record.parents.extend(other.filter(|_| at % 37 == 0));
        }
        Ok(corpus)
    }

    /// The positions of a record and of its descendants in the tree.
    pub fn subtree(&self, at: usize) -> Range<usize> {
        at..at + self.counts[at] as usize
    }

    /// The answer that lists these records.
    pub fn hits(&self, positions: impl IntoIterator<Item = usize>) -> u64 {
        positions.into_iter().map(|at| hit(self.records[at].size)).sum()
    }

    /// Up to 2,000 random records that pass a test, or the root if none does.
    pub fn sample(&self, passes: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut positions: Vec<usize> = (0..self.records.len()).filter(|&at| passes(at)).collect();
        Rng::with_seed(4).shuffle(&mut positions);
        positions.resize(positions.len().clamp(1, 2000), 0);
        positions
    }

    /// Random records whose subtrees have from half to twice `size` nodes.
    pub fn tops(&self, size: usize) -> Vec<usize> {
        self.sample(|at| (size / 2..size * 2).contains(&self.subtree(at).len()))
    }
}
