//! PostgreSQL with an `ltree` path for each node, and one prepared statement for each operation.
//!
//! The paths have a B-tree and not GiST: a subtree is one range of it, and it is cheaper to keep up.

use std::io::{BufWriter, Write};

use anyhow::Result;
use postgres::{Client, Config, NoTls, Statement};

use super::{fresh_name, median_time, noted};
use crate::datasets::checksum::hit;
use crate::datasets::layout::Layout;
use crate::datasets::taxonomy::{Node, size_of};
use crate::engines::tree::Peer;
use crate::harness::options::Options;
use crate::workload::model::Op;

/// In the order of [`Op`]'s variants. Labels are digits, so `z` sorts after any of them.
const STATEMENTS: [&str; 9] = [
    "SELECT size FROM node WHERE id=$1",
    "SELECT size FROM node WHERE parent=$1",
    "SELECT d.size FROM node t JOIN node d ON d.path>=t.path AND d.path<t.path||'z' WHERE t.id=$1",
    "SELECT a.size FROM node t JOIN node a ON a.id=ANY(string_to_array(t.path::text, '.')::int[])
     WHERE t.id=$1 AND a.id<>t.id",
    "SELECT (a.path@>b.path AND a.id<>b.id)::int::bigint FROM node a, node b WHERE a.id=$1 AND b.id=$2",
    "SELECT subpath(lca(a.path||'z', b.path||'z'), -1)::text::bigint FROM node a, node b
     WHERE a.id=$1 AND b.id=$2",
    "SELECT sum(d.size) FROM node t JOIN node d ON d.path>=t.path AND d.path<t.path||'z' WHERE t.id=$1",
    "INSERT INTO node SELECT $1::int, id, path||$1::int::text, $3, $4, $5 FROM node WHERE id=$2",
    "UPDATE node d SET path=p.path||subpath(d.path, nlevel(t.path)-1),
     parent=CASE d.id WHEN t.id THEN p.id ELSE d.parent END
     FROM node t, node p WHERE t.id=$1 AND p.id=$2 AND d.path>=t.path AND d.path<t.path||'z'",
];

pub struct Postgres {
    client: Client,
    statements: Vec<Statement>,
    config: Config,
    /// The schema that holds the table, if this connection made it and so drops it.
    owned: Option<String>,
    sync: bool,
}

impl Postgres {
    pub fn load(nodes: &[Node], options: &Options) -> Result<Box<dyn Peer>> {
        let (mut config, schema) = (Config::new(), fresh_name());
        config.host("127.0.0.1").port(noted(options, "postgres.port")?.parse()?);
        config.user("bench").password(noted(options, "password")?).dbname("postgres");
        config.options(&format!(
            "-c search_path={schema},public -c plan_cache_mode=force_generic_plan -c enable_seqscan=off"
        ));
        let mut client = config.connect(NoTls)?;
        client.batch_execute(&format!(
            "CREATE EXTENSION IF NOT EXISTS ltree SCHEMA public; BEGIN; CREATE SCHEMA {schema};
             CREATE TABLE node(id int, parent int, path ltree, rank text, name text, size int)"
        ))?;
        let mut copy = BufWriter::new(client.copy_in("COPY node FROM STDIN (FORMAT csv, FREEZE)")?);
        let (layout, mut path) = (Layout::new(nodes)?, Vec::new());
        let mut writer = csv::Writer::from_writer(&mut copy);
        for &position in &layout.order {
            let Node { id, parent, rank, name } = nodes[position as usize];
            path.truncate(layout.depth[id as usize] as usize);
            path.push(id.to_string());
            writer.serialize((id, parent, path.join("."), rank, name, size_of(id)))?;
        }
        writer.into_inner().map_err(|error| error.into_error())?.flush()?;
        copy.into_inner().map_err(|error| error.into_error())?.finish()?;
        client.batch_execute(
            "ALTER TABLE node ADD PRIMARY KEY(id); CREATE INDEX ON node(parent);
             CREATE INDEX ON node(path); ANALYZE node; COMMIT",
        )?;
        Self::on(client, config, Some(schema), false)
    }

    fn on(
        mut client: Client,
        config: Config,
        owned: Option<String>,
        sync: bool,
    ) -> Result<Box<dyn Peer>> {
        let statements =
            STATEMENTS.iter().map(|text| client.prepare(text)).collect::<Result<_, _>>()?;
        let mut peer = Box::new(Self { client, statements, config, owned, sync });
        peer.set_sync(sync)?;
        Ok(peer)
    }

    fn run(&mut self, op: Op) -> Result<u64> {
        let client = &mut self.client;
        let [get, children, subtree, ancestors, is_ancestor, lca, sum, insert, reparent] =
            &self.statements[..]
        else {
            unreachable!("every statement is prepared")
        };
        let hits = |client: &mut Client, statement, id: u32| {
            let rows = client.query(statement, &[&(id as i32)])?;
            rows.iter().map(|row| Ok(hit(row.try_get::<_, i32>(0)? as u32))).sum()
        };
        let row = match op {
            Op::Get(id) => return hits(client, get, id),
            Op::Children(id) => return hits(client, children, id),
            Op::Subtree(id) => return hits(client, subtree, id),
            Op::Ancestors(id) => return hits(client, ancestors, id),
            Op::IsAncestor(a, b) => client.query_one(is_ancestor, &[&(a as i32), &(b as i32)])?,
            Op::Lca(a, b) => client.query_one(lca, &[&(a as i32), &(b as i32)])?,
            Op::Sum(id) => client.query_one(sum, &[&(id as i32)])?,
            Op::Insert(id, parent) => {
                let Node { rank, name, .. } = Node::leaf(id, parent);
                let [id, parent, size] = [id, parent, size_of(id)].map(|number| number as i32);
                client.execute(insert, &[&id, &parent, &rank, &name, &size])?;
                return Ok(0);
            }
            Op::Move(id, to) => {
                client.execute(reparent, &[&(id as i32), &(to as i32)])?;
                return Ok(0);
            }
        };
        Ok(row.try_get::<_, i64>(0)? as u64)
    }
}

impl Peer for Postgres {
    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        ops.iter().try_for_each(|&op| self.run(op).map(&mut *done))
    }

    fn set_sync(&mut self, sync: bool) -> Result<()> {
        self.sync = sync;
        Ok(self.client.batch_execute(&format!("SET synchronous_commit={sync}"))?)
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(self.client.batch_execute("CHECKPOINT")?)
    }

    fn handle(&self) -> Result<Option<Box<dyn Peer>>> {
        Self::on(self.config.connect(NoTls)?, self.config.clone(), None, self.sync).map(Some)
    }

    fn round_trip(&mut self) -> Result<Option<f64>> {
        let nothing = self.client.prepare("SELECT 1")?;
        median_time(|| Ok(self.client.query_one(&nothing, &[]).map(drop)?))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(schema) = &self.owned
            && let Err(error) = self.client.batch_execute(&format!("DROP SCHEMA {schema} CASCADE"))
        {
            eprintln!("PostgreSQL keeps {schema}: {error}");
        }
    }
}
