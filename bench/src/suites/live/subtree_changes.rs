//! Reading a subtree's changes, against a journal that SQLite keeps by triggers.
//!
//! SQLite's journal has a row for each ancestor of each changed node, so a read is one range of a
//! covering index and a join. Its writes, which cost a row for each moved descendant, are not timed.

use anyhow::{Result, ensure};
use cladedb::{Collection, Decode, FeedEvent, Options, doc};
use fastrand::Rng;
use rusqlite::{Connection, params};
use tempfile::TempDir;

use super::{FAN_OUT, Node, RETENTION, TreeSize, scale_count};
use crate::engines::sql;
use crate::harness::Session;
use crate::harness::report::{Limit, Unit};
use crate::harness::runner::{Candidate, timed};

pub const ROWS: [&str; 3] = ["live/feed-poll", "live/changes-large", "live/changes-small"];

const SCHEMA: &str = "
    CREATE TABLE nodes(id INTEGER PRIMARY KEY, parent INTEGER, name TEXT, size INTEGER);
    CREATE INDEX nodes_by_parent ON nodes(parent);
    CREATE TABLE counter(sequence INTEGER); INSERT INTO counter VALUES (0);
    CREATE TABLE journal(ancestor INTEGER, id INTEGER, sequence INTEGER, has_left INTEGER,
        PRIMARY KEY(ancestor, id)) WITHOUT ROWID;
    CREATE INDEX journal_by_sequence ON journal(ancestor, sequence, has_left);";

const TRIGGER: &str = "
    CREATE TRIGGER record_update AFTER UPDATE ON nodes BEGIN
        UPDATE counter SET sequence = sequence + 1;
        REPLACE INTO journal SELECT * FROM (WITH RECURSIVE
            before(id) AS (SELECT old.parent UNION ALL SELECT parent FROM nodes JOIN before USING (id)),
            after(id) AS (SELECT new.parent UNION ALL SELECT parent FROM nodes JOIN after USING (id)),
            subtree(id) AS (SELECT new.id WHERE new.parent IS NOT old.parent
                UNION ALL SELECT nodes.id FROM nodes JOIN subtree ON nodes.parent = subtree.id),
            entries(ancestor, id, has_left) AS (
                SELECT new.id, new.id, 0 UNION ALL SELECT id, new.id, 0 FROM after
                UNION ALL SELECT gained.id, subtree.id, 0
                    FROM (SELECT id FROM after EXCEPT SELECT id FROM before) AS gained, subtree
                UNION ALL SELECT lost.id, subtree.id, 1
                    FROM (SELECT id FROM before EXCEPT SELECT id FROM after) AS lost, subtree)
            SELECT ancestor, id, sequence, has_left FROM entries, counter WHERE ancestor NOT NULL);
    END";

const READ_CHANGES: &str = "SELECT journal.id, parent, name, size FROM journal
    LEFT JOIN nodes ON nodes.id = journal.id AND NOT has_left WHERE ancestor = ?1 AND sequence > ?2";

/// The changed nodes and the removed ids.
type Difference = (Vec<Node>, Vec<u32>);

fn read_feed(nodes: &Collection<Node>, root: u32, token: &str) -> Result<Difference> {
    let mut difference = Difference::default();
    for event in nodes.changes().under(root).since(token).run()? {
        match event? {
            FeedEvent::Changed(node) => difference.0.push(node),
            FeedEvent::Deleted(id) => difference.1.push(id.decode::<u32>()?),
        }
    }
    Ok(difference)
}

fn read_journal(connection: &Connection, root: u32) -> Result<Difference> {
    let mut statement = connection.prepare_cached(READ_CHANGES)?;
    let (mut rows, mut difference) = (statement.query([root, 0])?, Difference::default());
    while let Some(row) = rows.next()? {
        let id = row.get(0)?;
        match row.get(2)? {
            Some(name) => {
                difference.0.push(Node { id, parent: row.get(1)?, name, size: row.get(3)? })
            }
            None => difference.1.push(id),
        }
    }
    Ok(difference)
}

/// Updates a tenth of the nodes, and moves a hundredth of the lowest directories once each.
fn write_changes(nodes: &Collection<Node>, connection: &Connection, size: TreeSize) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    connection.execute_batch("BEGIN")?;
    for id in size.get_lowest_directories().step_by(100) {
        let parent = rng.u32(size.get_upper_directories());
        nodes.update(id, doc! { "$set": { "parent": parent, "size": 1 } })?;
        connection
            .prepare_cached("UPDATE nodes SET parent = ?2, size = 1 WHERE id = ?1")?
            .execute([id, parent])?;
    }
    for revision in 2..size.0 / 10 {
        let id = rng.u32(..size.0);
        nodes.update(id, doc! { "$set": { "size": revision } })?;
        connection
            .prepare_cached("UPDATE nodes SET size = ?2 WHERE id = ?1")?
            .execute([id, revision])?;
    }
    connection.execute_batch("COMMIT")?;
    sql::checkpoint(connection)
}

pub fn run(session: &mut Session, size: TreeSize) -> Result<()> {
    let directory = TempDir::new_in(&session.scratch)?;
    let (db, nodes) = size.load(&directory.path().join("db"), Options::new())?;
    nodes.enable_change_feed(RETENTION)?;
    let connection = sql::create(directory.path(), |connection| {
        connection.execute_batch(SCHEMA)?;
        sql::insert_all(connection, "nodes", size.generate_nodes(), |node, bind| {
            bind(params![node.id, node.parent, node.name, node.size])
        })?;
        Ok(connection.execute_batch(TRIGGER)?)
    })?;
    let get_token = |root| anyhow::Ok(nodes.changes().under(root).run()?.token().to_owned());
    let roots = [1, (size.0 / FAN_OUT.pow(3)).max(1)];
    let tokens = [get_token(roots[0])?, get_token(roots[1])?];
    write_changes(&nodes, &connection, size)?;
    db.checkpoint()?;

    let [poll_row, change_rows @ ..] = ROWS;
    if session.options.wants(poll_row) {
        let (token, poll_count) = (get_token(roots[0])?, scale_count(session, 100_000));
        let ((), time) = timed(|| {
            for _ in 0..poll_count {
                let difference = read_feed(&nodes, roots[0], &token)?;
                ensure!(difference == Difference::default(), "a poll found a change");
            }
            Ok(())
        })?;
        let (time, limit) = (time / f64::from(poll_count), Limit::AtMost(5e3));
        session.report.cost(poll_row, time, Unit::Nanoseconds, limit, "with no change")?;
    }

    session.report.begin_comparisons("A subtree's changes", &["sqlite"]);
    let candidates = [("cladedb", "feed"), ("sqlite", "triggers")]
        .map(|(engine, schema)| Candidate { engine, schema });
    for ((row, root), token) in change_rows.into_iter().zip(roots).zip(&tokens) {
        if !session.options.wants(row) {
            continue;
        }
        let read = |side| match side {
            0 => read_feed(&nodes, root, token),
            _ => read_journal(&connection, root),
        };
        let mut answers = [read(0)?, read(1)?];
        for (changed, removed) in &mut answers {
            changed.sort_unstable();
            removed.sort_unstable();
        }
        ensure!(answers[0] == answers[1], "{row}: cladedb and SQLite list different changes");
        let run_length = session.options.run_length().for_reads();
        let measurements = run_length.run_benchmark(&candidates, |side, trial| {
            let mut timer = trial.start_timer(5000, 0.15);
            while let Some(mut batch) = timer.next_batch() {
                timer.time(|| {
                    batch.try_for_each(|_| read(side).map(std::hint::black_box).map(drop))
                })?;
            }
            Ok(timer.per(timer.done as u64))
        })?;
        let note = format!("{} changed and {} removed", answers[0].0.len(), answers[0].1.len());
        session.report.print_comparison(row, &measurements, &[("sqlite", 2.0)], &note)?;
    }
    Ok(())
}
