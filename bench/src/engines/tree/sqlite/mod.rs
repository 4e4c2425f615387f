//! The classic tree patterns on SQLite, with typed columns.

mod load;
mod queries;

use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

use super::{Design, Peer, Schema};
use crate::datasets::taxonomy::Node;
use crate::engines::sql;
use crate::engines::sql::Sql;
use crate::workload::model::Op;
use queries::Queries;

macro_rules! schema {
    ($name:literal, $design:ident, $fill:ident, $pattern:ident) => {
        Schema::new("sqlite", $name, Design::$design, |dir, nodes, _| {
            create(dir, nodes, load::$fill, Pattern::$pattern)
        })
    };
}

pub const SCHEMAS: &[Schema] = &[
    schema!("cte", Adjacency, adjacency, Recursive),
    schema!("loop", Adjacency, adjacency, Loop).quick(),
    schema!("sib", Adjacency, siblings, Loop).quick(),
    schema!("path", Descendants, paths, Path).quick(),
    schema!("nested", NestedSets, nested_sets, NestedSets).quick(),
    schema!("closure", Descendants, closure, Closure),
];

/// Which queries answer the operations.
#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    /// An adjacency list, walked by recursive common table expressions.
    Recursive,
    /// An adjacency list, walked by the application.
    Loop,
    Path,
    NestedSets,
    Closure,
}

impl Pattern {
    /// Whether the operation is one statement, and so needs no `BEGIN`.
    fn is_atomic(self, op: Op) -> bool {
        matches!(op, Op::Get(_) | Op::Children(_))
            || self == Self::Recursive
            || self == if op.writes() { Self::Loop } else { Self::Closure }
    }
}

struct Sqlite {
    connection: Connection,
    pattern: Pattern,
}

fn create(
    dir: &Path,
    nodes: &[Node],
    fill: fn(&Connection, &[Node]) -> Result<()>,
    pattern: Pattern,
) -> Result<Box<dyn Peer>> {
    let connection = sql::create(dir, |connection| fill(connection, nodes))?;
    Ok(Box::new(Sqlite { connection, pattern }))
}

impl Peer for Sqlite {
    fn read(&mut self, ops: &[Op], answers: &mut Vec<u64>) -> Result<()> {
        let mut queries = Queries::new(self.pattern);
        Sql::new(&self.connection).transaction(|sql| {
            ops.iter().try_for_each(|&op| queries.run(sql, op).map(|answer| answers.push(answer)))
        })
    }

    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        let (mut sql, mut queries) = (Sql::new(&self.connection), Queries::new(self.pattern));
        for &op in ops {
            done(if self.pattern.is_atomic(op) {
                queries.run(&mut sql, op)?
            } else {
                sql.transaction(|sql| queries.run(sql, op))?
            });
        }
        Ok(())
    }

    fn set_sync(&mut self, sync: bool) -> Result<()> {
        Ok(self.connection.pragma_update(None, "synchronous", if sync { "FULL" } else { "OFF" })?)
    }

    fn checkpoint(&mut self) -> Result<()> {
        sql::checkpoint(&self.connection)
    }
}
