//! The operations in each pattern's SQL.

use anyhow::Result;
use rusqlite::params;

use super::Pattern;
use crate::datasets::checksum::{ONE, hit};
use crate::datasets::taxonomy::{Node, size_of};
use crate::engines::sql::Sql;
use crate::engines::tree::walk;
use crate::engines::tree::walk::{PAST_ANY_STEP, STEP, step};
use crate::workload::model::Op;

const PARENT: &str = "SELECT parent FROM node WHERE id=?";

/// A pattern's queries, with their scratch space.
pub struct Queries {
    pattern: Pattern,
    stack: Vec<u32>,
}

macro_rules! with_subtree {
    ($select:literal) => {
        concat!(
            "WITH RECURSIVE t(id, size) AS (SELECT id, size FROM node WHERE id=?1 UNION ALL
             SELECT n.id, n.size FROM t JOIN node n ON n.parent=t.id) ",
            $select
        )
    };
}

impl Queries {
    pub fn new(pattern: Pattern) -> Self {
        Self { pattern, stack: Vec::new() }
    }

    pub fn run(&mut self, sql: &mut Sql, op: Op) -> Result<u64> {
        match self.pattern {
            Pattern::Recursive => self.recursive(sql, op),
            Pattern::Loop => self.adjacency(sql, op),
            Pattern::Path => self.path(sql, op),
            Pattern::NestedSets => self.nested_sets(sql, op),
            Pattern::Closure => self.closure(sql, op),
        }
    }

    /// Also serves the other patterns wherever they have nothing better.
    fn adjacency(&mut self, sql: &mut Sql, op: Op) -> Result<u64> {
        let mut up = |id: u32| sql.value::<u32>(PARENT, [id]);
        match op {
            Op::IsAncestor(above, id) => walk::is_ancestor(above, id, up),
            Op::Lca(a, b) => walk::lca(a, b, &mut self.stack, up),
            Op::Ancestors(id) => {
                let (mut answer, mut at) = (0, up(id)?);
                while at != 0 {
                    let (size, parent) =
                        sql.pair("SELECT size, parent FROM node WHERE id=?", [at])?;
                    (answer, at) = (answer + hit(size), parent);
                }
                Ok(answer)
            }
            Op::Get(id) => sql.value("SELECT size FROM node WHERE id=?", [id]).map(hit),
            Op::Children(id) => sql.hits("SELECT size FROM node WHERE parent=?", [id]),
            Op::Subtree(id) => {
                let mut answer = self.adjacency(sql, Op::Get(id))?;
                self.stack.clear();
                self.stack.push(id);
                while let Some(id) = self.stack.pop() {
                    sql.for_each("SELECT size, id FROM node WHERE parent=?", [id], |row| {
                        answer += hit(row.get(0)?);
                        self.stack.push(row.get(1)?);
                        Ok(())
                    })?;
                }
                Ok(answer)
            }
            Op::Sum(id) => Ok(self.adjacency(sql, Op::Subtree(id))? % ONE),
            Op::Insert(id, parent) => {
                let Node { rank, name, .. } = Node::leaf(id, parent);
                let row = params![id, parent, rank, name, size_of(id)];
                sql.execute("INSERT INTO node VALUES (?,?,?,?,?)", row).and(Ok(0))
            }
            Op::Move(id, to) => {
                sql.execute("UPDATE node SET parent=?2 WHERE id=?1", [id, to]).and(Ok(0))
            }
        }
    }

    fn recursive(&mut self, sql: &mut Sql, op: Op) -> Result<u64> {
        match op {
            Op::Subtree(id) => sql.hits(with_subtree!("SELECT size FROM t"), [id]),
            Op::Sum(id) => sql.number(with_subtree!("SELECT sum(size) FROM t"), [id]),
            Op::Ancestors(id) => sql.hits(
                "WITH RECURSIVE t(parent, size) AS (SELECT parent, NULL FROM node WHERE id=?1
                 UNION ALL SELECT n.parent, n.size FROM t JOIN node n ON n.id=t.parent)
                 SELECT size FROM t WHERE size NOTNULL",
                [id],
            ),
            Op::IsAncestor(above, id) => sql.number(
                "WITH RECURSIVE t(id) AS (SELECT parent FROM node WHERE id=?2
                 UNION ALL SELECT n.parent FROM t JOIN node n ON n.id=t.id)
                 SELECT EXISTS(SELECT 1 FROM t WHERE id=?1)",
                [above, id],
            ),
            Op::Lca(a, b) => sql.number(
                "WITH RECURSIVE
                 a(id) AS (SELECT ?1 UNION ALL SELECT n.parent FROM a JOIN node n ON n.id=a.id),
                 b(id) AS (SELECT ?2 UNION ALL SELECT n.parent FROM b JOIN node n ON n.id=b.id)
                 SELECT id FROM b WHERE id IN a LIMIT 1",
                [a, b],
            ),
            _ => self.adjacency(sql, op),
        }
    }

    fn path(&mut self, sql: &mut Sql, op: Op) -> Result<u64> {
        let mut path = |id: u32| sql.value::<Vec<u8>>("SELECT path FROM node WHERE id=?", [id]);
        let range = |top: Vec<u8>| ([&top[..], &[PAST_ANY_STEP]].concat(), top);
        match op {
            Op::Subtree(id) => {
                let range = range(path(id)?);
                sql.hits("SELECT size FROM node WHERE path<? AND path>=?", range)
            }
            Op::Sum(id) => {
                let range = range(path(id)?);
                sql.number("SELECT sum(size) FROM node WHERE path<? AND path>=?", range)
            }
            Op::Ancestors(id) => walk::paths_above(&path(id)?)
                .map(|above| sql.value("SELECT size FROM node WHERE path=?", [above]).map(hit))
                .sum(),
            Op::IsAncestor(above, id) => Ok(walk::path_is_below(&path(id)?, above)),
            Op::Lca(a, b) => Ok(walk::path_lca(&path(a)?, &path(b)?)),
            Op::Insert(id, parent) => {
                let path = [&path(parent)?[..], &step(id)].concat();
                let Node { rank, name, .. } = Node::leaf(id, parent);
                let row = params![path, id, parent, rank, name, size_of(id)];
                sql.execute("INSERT INTO node VALUES (?,?,?,?,?,?)", row).and(Ok(0))
            }
            Op::Move(id, to) => {
                let ((end, start), new) = (range(path(id)?), path(to)?);
                sql.execute(
                    "UPDATE node SET path=CAST(?1 || substr(path, ?2) AS BLOB),
                     parent=iif(id=?3, ?4, parent) WHERE path>=?5 AND path<?6",
                    params![new, (start.len() - STEP + 1) as u32, id, to, start, end],
                )?;
                Ok(0)
            }
            _ => self.adjacency(sql, op),
        }
    }

    fn nested_sets(&mut self, sql: &mut Sql, op: Op) -> Result<u64> {
        let mut span = |id: u32| sql.pair("SELECT lft, lft+n FROM node WHERE id=?", [id]);
        match op {
            Op::Subtree(id) => {
                let span = span(id)?;
                sql.hits("SELECT size FROM node WHERE lft>=? AND lft<?", span)
            }
            Op::Sum(id) => {
                let span = span(id)?;
                sql.number("SELECT sum(size) FROM node WHERE lft>=? AND lft<?", span)
            }
            Op::IsAncestor(above, id) => sql.number(
                "SELECT b.lft>a.lft AND b.lft<a.lft+a.n FROM node a, node b WHERE a.id=? AND b.id=?",
                [above, id],
            ),
            Op::Lca(mut at, other) => {
                const COVERS: &str = "SELECT ?2>=lft AND ?2<lft+n, parent FROM node WHERE id=?1";
                let target = span(other)?.0;
                while let (0, parent) = sql.pair(COVERS, [at, target])? {
                    at = parent;
                }
                Ok(at.into())
            }
            Op::Move(id, to) => {
                let ((start, end), gap) = (span(id)?, span(to)?.1);
                // Two adjacent stretches swap. Keys must stay unique at each step, so the
                // renumbered rows pass through negative numbers.
                sql.execute(
                    "UPDATE node SET lft=-iif(lft<?2, lft+?3-?2, lft-?2+?1) WHERE lft>=?1 AND lft<?3",
                    if gap >= end { [start, end, gap] } else { [gap, start, end] },
                )?;
                sql.execute("UPDATE node SET lft=-lft WHERE lft<0", [])?;
                let count = i64::from(end - start);
                for (mut at, change) in [(sql.value(PARENT, [id])?, -count), (to, count)] {
                    while at != 0 {
                        const GROW: &str = "UPDATE node SET n=n+?2 WHERE id=?1 RETURNING parent";
                        at = sql.value(GROW, (at, change))?;
                    }
                }
                self.adjacency(sql, op)
            }
            _ => self.adjacency(sql, op),
        }
    }

    fn closure(&mut self, sql: &mut Sql, op: Op) -> Result<u64> {
        let (id, to) = match op {
            Op::Subtree(id) => {
                return sql
                    .hits("SELECT size FROM down CROSS JOIN node ON id=des WHERE anc=?", [id]);
            }
            Op::Sum(id) => {
                const SUM: &str =
                    "SELECT sum(size) FROM down CROSS JOIN node ON id=des WHERE anc=?";
                return sql.number(SUM, [id]);
            }
            Op::Ancestors(id) => {
                const UP: &str =
                    "SELECT size FROM up CROSS JOIN node ON id=anc WHERE des=? AND dist>0";
                return sql.hits(UP, [id]);
            }
            Op::IsAncestor(above, id) => {
                const IS: &str =
                    "SELECT EXISTS(SELECT 1 FROM down WHERE anc=? AND des=? AND dist>0)";
                return sql.number(IS, [above, id]);
            }
            Op::Lca(a, b) => {
                return sql.number(
                    "SELECT u.anc FROM up u CROSS JOIN down d ON d.anc=u.anc AND d.des=?2
                     WHERE u.des=?1 ORDER BY u.dist LIMIT 1",
                    [a, b],
                );
            }
            Op::Get(_) | Op::Children(_) => return self.adjacency(sql, op),
            Op::Insert(id, parent) => {
                sql.execute("INSERT INTO up VALUES (?1,0,?1)", [id])?;
                sql.execute("INSERT INTO down VALUES (?1,?1,0)", [id])?;
                (id, parent)
            }
            Op::Move(id, to) => {
                sql.execute(
                    "DELETE FROM down WHERE anc IN (SELECT anc FROM up WHERE des=?1 AND dist>0)
                     AND des IN (SELECT des FROM down WHERE anc=?1)",
                    [id],
                )?;
                sql.execute(
                    "DELETE FROM up WHERE (des, dist) IN (SELECT s.des, s.dist+a.dist
                     FROM down s CROSS JOIN up a WHERE s.anc=?1 AND a.des=?1 AND a.dist>0)",
                    [id],
                )?;
                (id, to)
            }
        };
        sql.execute(
            "INSERT INTO down SELECT a.anc, s.des, a.dist+s.dist+1
             FROM up a CROSS JOIN down s WHERE a.des=?2 AND s.anc=?1",
            [id, to],
        )?;
        sql.execute(
            "INSERT INTO up SELECT s.des, a.dist+s.dist+1, a.anc
             FROM down s CROSS JOIN up a WHERE a.des=?2 AND s.anc=?1",
            [id, to],
        )?;
        self.adjacency(sql, op)
    }
}
