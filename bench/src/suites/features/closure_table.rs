//! A DAG in SQLite: its edges, and a closure table that counts the paths of each pair, so that
//! removing an edge needs no search.

use anyhow::{Result, ensure};
use rusqlite::{Connection, params};

use crate::datasets::corpus::{Corpus, Id};
use crate::engines::sql::{Sql, insert_all};

const CLOSURE: &str =
    "CREATE TABLE closure(anc INT, des INT, paths INT, PRIMARY KEY(anc, des)) WITHOUT ROWID;
     CREATE TABLE upward(des INT, anc INT, paths INT, PRIMARY KEY(des, anc)) WITHOUT ROWID";

/// Stores the edges from each record to the parents that `parents` takes of its own.
pub fn create_edges(
    connection: &Connection,
    corpus: &Corpus,
    parents: fn(&[usize]) -> &[usize],
) -> Result<()> {
    connection.execute_batch(
        "CREATE TABLE edge(child INT, parent INT, PRIMARY KEY(child, parent)) WITHOUT ROWID",
    )?;
    let edges = corpus.records.iter().zip(0u32..).flat_map(|(record, child)| {
        parents(&record.parents).iter().map(move |&parent| (child, parent as u32))
    });
    insert_all(connection, "edge", Vec::from_iter(edges).iter(), |edge, bind| {
        bind(params![edge.0, edge.1])
    })?;
    Ok(connection.execute_batch("CREATE INDEX by_parent ON edge(parent)")?)
}

/// Computes the closure of the edges in the application, and inserts it in order. Each node is
/// paired with itself too.
pub fn create_closure(connection: &Connection, len: usize) -> Result<()> {
    connection.execute_batch(CLOSURE)?;
    let mut parents = vec![Vec::new(); len];
    Sql::new(connection).for_each("SELECT child, parent FROM edge", [], |row| {
        parents[row.get::<_, u32>(0)? as usize].push(row.get::<_, u32>(1)?);
        Ok(())
    })?;
    let (mut pairs, mut reached) = (Vec::new(), Vec::new());
    for node in 0..len as u32 {
        reached.clear();
        reached.push(node);
        let mut next = 0;
        while let Some(&above) = reached.get(next) {
            reached.extend(&parents[above as usize]);
            ensure!(reached.len() < 1 << 20, "the graph has a cycle, or too many paths");
            next += 1;
        }
        reached.sort_unstable();
        pairs.extend(reached.chunk_by(u32::eq).map(|same| (node, same[0], same.len() as u32)));
    }
    insert_all(connection, "upward", pairs.iter(), |pair, bind| {
        bind(params![pair.0, pair.1, pair.2])
    })?;
    pairs.sort_by_key(|pair| pair.1);
    insert_all(connection, "closure", pairs.iter(), |pair, bind| {
        bind(params![pair.1, pair.0, pair.2])
    })
}

/// Computes the same closure in SQL.
pub fn create_closure_recursively(connection: &Connection) -> Result<()> {
    connection.execute_batch(CLOSURE)?;
    Ok(connection.execute_batch(
        "WITH RECURSIVE t(des, anc) AS (SELECT n, n FROM node
           UNION ALL SELECT des, parent FROM t JOIN edge ON child=anc)
         INSERT INTO upward SELECT des, anc, count(*) FROM t GROUP BY des, anc;
         INSERT INTO closure SELECT anc, des, paths FROM upward ORDER BY anc, des",
    )?)
}

/// Whether there is a path from the first node down to the second.
pub fn reaches(sql: &mut Sql, above: &Id, below: &Id) -> Result<u64> {
    sql.number(
        "SELECT EXISTS(SELECT 1 FROM node a CROSS JOIN node b CROSS JOIN upward
         WHERE a.id=? AND b.id=? AND des=b.n AND anc=a.n)",
        (&above.sql, &below.sql),
    )
}

/// Adds an edge with `sign` 1, or removes it with -1, in a transaction.
pub fn change_edge(sql: &mut Sql, child: &Id, parent: &Id, sign: i32) -> Result<()> {
    sql.transaction(|sql| {
        const ENDS: &str = "SELECT a.n, b.n FROM node a, node b WHERE a.id=? AND b.id=?";
        let (child, parent) = sql.pair(ENDS, (&child.sql, &parent.sql))?;
        if sign > 0 {
            const CYCLE: &str = "SELECT EXISTS(SELECT 1 FROM upward WHERE anc=? AND des=?)";
            ensure!(sql.number(CYCLE, [child, parent])? == 0, "the edge would close a cycle");
            sql.execute("INSERT INTO edge VALUES (?,?)", [child, parent])?;
        } else {
            sql.execute("DELETE FROM edge WHERE child=? AND parent=?", [child, parent])?;
        }
        sql.execute(
            "INSERT INTO closure SELECT a.anc, d.des, ?3*a.paths*d.paths
             FROM upward a CROSS JOIN closure d WHERE a.des=?2 AND d.anc=?1
             ON CONFLICT DO UPDATE SET paths=paths+excluded.paths",
            (child, parent, sign),
        )?;
        sql.execute(
            "INSERT INTO upward SELECT d.des, a.anc, ?3*a.paths*d.paths
             FROM closure d CROSS JOIN upward a WHERE a.des=?2 AND d.anc=?1
             ON CONFLICT DO UPDATE SET paths=paths+excluded.paths",
            (child, parent, sign),
        )?;
        if sign < 0 {
            sql.execute(
                "DELETE FROM closure WHERE anc IN (SELECT anc FROM upward WHERE des=?2)
                 AND des IN (SELECT des FROM closure WHERE anc=?1) AND paths=0",
                [child, parent],
            )?;
            sql.execute(
                "DELETE FROM upward WHERE des IN (SELECT des FROM closure WHERE anc=?) AND paths=0",
                [child],
            )?;
        }
        Ok(())
    })
}
