//! cladedb through `clade exec`: a line of JSON each way for each operation. Every commit syncs.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use cladedb::bson::{Document, doc};
use serde_json::Value;

use super::Peer;
use super::clade::COLLECTION;
use super::query;
use super::query::Query;
use crate::engines::embedded::DATABASE;
use crate::workload::model::Op;

pub struct Cli {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Cli {
    /// Starts `clade exec` on the database under `dir`.
    pub fn start(clade: &Path, dir: &Path) -> Result<Box<dyn Peer>> {
        let mut command = Command::new(clade);
        command.arg("exec").arg(dir.join(DATABASE)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.spawn().with_context(|| format!("cannot run {}", clade.display()))?;
        let replies = BufReader::new(child.stdout.take().context("no pipe from clade")?);
        Ok(Box::new(Self { child, replies }))
    }

    fn request(&mut self, command: &Document) -> Result<Value> {
        let mut line = serde_json::to_string(command)? + "\n";
        self.child.stdin.as_ref().context("no pipe to clade")?.write_all(line.as_bytes())?;
        line.clear();
        self.replies.read_line(&mut line)?;
        let reply: Value = serde_json::from_str(&line).context("clade gave no reply")?;
        ensure!(reply["ok"].as_f64() == Some(1.0) && reply["writeErrors"].is_null(), "{line}");
        Ok(reply)
    }

    fn run(&mut self, op: Op) -> Result<u64> {
        let write = match op {
            Op::Insert(id, parent) => {
                doc! { "insert": COLLECTION, "documents": [query::leaf(id, parent)] }
            }
            Op::Move(id, to) => {
                let (filter, update) = query::reparent(id, to);
                doc! { "update": COLLECTION, "updates": [{ "q": filter, "u": update }] }
            }
            _ => return self.find(Query::new(op)?),
        };
        self.request(&write).and(Ok(0))
    }

    fn find(&mut self, Query { filter, last_in_tree, projection, reading }: Query) -> Result<u64> {
        let mut command = doc! { "find": COLLECTION, "filter": filter };
        if last_in_tree {
            command.extend(doc! { "sort": { "$tree": -1 }, "limit": 1 });
        }
        if let Some(projection) = projection {
            command.insert("projection", projection);
        }
        let reply = self.request(&command)?;
        let found = reply["cursor"]["firstBatch"].as_array().context("the reply has no batch")?;
        let number = |field: &Value| field.get("sum").unwrap_or(field).as_i64();
        found.iter().map(|document| reading.answer(number(&document[reading.field()]))).sum()
    }
}

impl Peer for Cli {
    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        ops.iter().try_for_each(|&op| self.run(op).map(&mut *done))
    }

    fn set_sync(&mut self, _: bool) -> Result<()> {
        Ok(())
    }
}

impl Drop for Cli {
    /// Waiting closes its input, at which it ends.
    fn drop(&mut self) {
        if let Err(error) = self.child.wait() {
            eprintln!("clade exec did not end: {error}");
        }
    }
}
