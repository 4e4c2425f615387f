//! The time of a write with the change feed, over its time without. Each write is one commit.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use cladedb::{Collection, FeedEvent, Options, doc};
use fastrand::Rng;
use tempfile::TempDir;

use super::{Node, RETENTION, TreeSize};
use crate::harness::Session;
use crate::harness::report::{Limit, Unit};
use crate::harness::runner::Candidate;

pub const ROWS: [&str; 4] =
    ["live/feed-insert", "live/feed-update", "live/feed-move", "live/feed-move-large"];

/// Makes one write. The number is unique within its database.
type WriteFunction = fn(&Collection<Node>, TreeSize, u32, &mut Rng) -> cladedb::Result<()>;

const WRITES: [WriteFunction; 4] = [
    |nodes, size, number, rng| {
        let parent = rng.u32(size.get_lowest_directories());
        nodes.insert_one(Node::new(size.0 + number, Some(parent))).map(drop)
    },
    |nodes, size, number, rng| {
        nodes.update(rng.u32(..size.0), doc! { "$set": { "size": number } }).map(drop)
    },
    |nodes, size, _, rng| {
        set_parent(
            nodes,
            rng.u32(size.get_lowest_directories()),
            rng.u32(size.get_upper_directories()),
        )
    },
    // Node 1 holds at least an eighth of the tree, and alternates between the root and no parent.
    |nodes, _, number, _| set_parent(nodes, 1, number.is_multiple_of(2).then_some(0)),
];

fn set_parent(
    nodes: &Collection<Node>,
    id: u32,
    parent: impl Into<Option<u32>>,
) -> cladedb::Result<()> {
    nodes.update(id, doc! { "$set": { "parent": parent.into() } }).map(drop)
}

pub fn run(session: &mut Session, size: TreeSize) -> Result<()> {
    for (row, write) in ROWS.into_iter().zip(WRITES) {
        if !session.options.wants(row) {
            continue;
        }
        let directory = TempDir::new_in(&session.scratch)?;
        let load = |name| size.load(&directory.path().join(name), Options::new());
        let sides = [load("plain")?.1, load("feed")?.1];
        sides[1].enable_change_feed(RETENTION)?;
        let token = sides[1].changes().run()?.token().to_owned();

        // As engines of their own, both reach the measurement.
        let candidates = ["plain", "feed"].map(|engine| Candidate { engine, schema: "cladedb" });
        let mut write_counts = [0; 2];
        let run_length = session.options.run_length().for_reads();
        let measurements = run_length.run_benchmark(&candidates, |side, trial| {
            let (mut timer, mut rng) =
                (trial.start_timer(20_000, 0.3), Rng::with_seed(trial.round as u64));
            while let Some(mut batch) = timer.next_batch() {
                timer.time(|| {
                    batch.try_for_each(|_| {
                        write_counts[side] += 1;
                        write(&sides[side], size, write_counts[side], &mut rng)
                    })
                })?;
            }
            Ok(timer.per(timer.done as u64))
        })?;
        verify_feed(&sides[1], size, &token)?;

        let [plain, with_feed] = [0, 1].map(|side| measurements[side].time);
        let [plain_text, feed_text] = [plain, with_feed].map(|time| Unit::Nanoseconds.show(time));
        let note = format!("{feed_text}, against {plain_text} without the feed");
        session.report.cost(row, with_feed / plain, Unit::Ratio, Limit::AtMost(1.2), &note)?;
    }
    Ok(())
}

/// Checks that the changes since `token` turn the generated tree into the stored one.
fn verify_feed(nodes: &Collection<Node>, size: TreeSize, token: &str) -> Result<()> {
    let mut copy: BTreeMap<_, _> = size.generate_nodes().map(|node| (node.id, node)).collect();
    for event in nodes.changes().since(token).run()? {
        if let FeedEvent::Changed(node) = event? {
            copy.insert(node.id, node);
        }
    }
    let stored = nodes.find(doc! {}).sort(doc! { "_id": 1 }).run()?;
    let stored = stored.collect::<cladedb::Result<Vec<_>>>()?;
    ensure!(copy.values().eq(&stored), "the change feed missed a write");
    Ok(())
}
