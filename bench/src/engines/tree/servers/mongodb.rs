//! MongoDB with parent references, walked by `$graphLookup`, or with an array of ancestors too.
//!
//! Requests go through the official driver's synchronous API, and results are read as raw BSON.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cladedb::bson::{Document, RawDocument, doc};
use mongodb::options::{ClientOptions, ServerAddress};
use mongodb::sync::{Client, Collection, Cursor};
// A dependency only for the feature that `Cargo.toml` enables.
use tokio as _;

use super::{fresh_name, median_time, noted};
use crate::datasets::checksum::{ONE, hit};
use crate::datasets::layout::Layout;
use crate::datasets::taxonomy::Node;
use crate::engines::tree::{Peer, query};
use crate::harness::options::Options;
use crate::workload::model::Op;

const DATABASE: &str = "bench";
const DOCUMENTS_PER_INSERT: usize = 5000;
/// Leaves the size of a reply to the server's byte limit, which minimizes round trips.
const CURSOR_BATCH_SIZE: u32 = i32::MAX as u32;
const SERVER_SELECTION_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Mongo {
    client: Client,
    collection: Collection<Document>,
    /// Whether this handle created the collection, and so drops it.
    owner: bool,
    arrays: bool,
    sync: bool,
}

/// A client of the server at `port` on loopback, which contacts no other replica set member.
fn create_client(port: u16) -> Result<Client> {
    let address = ServerAddress::Tcp { host: Ipv4Addr::LOCALHOST.to_string(), port: Some(port) };
    let options = ClientOptions::builder()
        .hosts(vec![address])
        .direct_connection(true)
        .server_selection_timeout(SERVER_SELECTION_TIMEOUT)
        .build();
    Ok(Client::with_options(options)?)
}

/// Adds up `read_document` of each result.
fn sum_results(
    mut cursor: Cursor<Document>,
    mut read_document: impl FnMut(&RawDocument) -> Result<u64>,
) -> Result<u64> {
    let mut sum = 0;
    while cursor.advance()? {
        sum += read_document(cursor.current())?;
    }
    Ok(sum)
}

fn compute_checksum(cursor: Cursor<Document>) -> Result<u64> {
    sum_results(cursor, |document| Ok(hit(document.get_i32("size")? as u32)))
}

impl Mongo {
    pub fn load(nodes: &[Node], options: &Options, arrays: bool) -> Result<Box<dyn Peer>> {
        let client = create_client(noted(options, "mongodb.port")?.parse()?)?;
        let collection = client.database(DATABASE).collection(&fresh_name());
        let mut mongo = Self { client, collection, owner: true, arrays, sync: false };
        let (layout, mut above) = (Layout::new(nodes)?, Vec::new());
        for chunk in layout.order.chunks(DOCUMENTS_PER_INSERT) {
            let document = |&position: &u32| {
                let node = &nodes[position as usize];
                let mut document = query::document(node);
                if arrays {
                    above.truncate(layout.depth[node.id as usize] as usize);
                    document.insert("ancestors", &above);
                    above.push(node.id as i32);
                }
                document
            };
            mongo.write("insert", "documents", chunk.iter().map(document).collect())?;
        }
        let index = |field: &&str| doc! { "key": { *field: 1 }, "name": *field };
        let indexes =
            Vec::from_iter(["parent", "ancestors"][..=usize::from(arrays)].iter().map(index));
        mongo.run_command(
            DATABASE,
            doc! { "createIndexes": mongo.collection.name(), "indexes": indexes },
        )?;
        mongo.checkpoint()?;
        Ok(Box::new(mongo))
    }

    fn run_command(&self, database: &str, command: Document) -> Result<()> {
        let reply = self.client.database(database).run_command(command).run()?;
        let has_failed =
            reply.contains_key("writeErrors") || reply.contains_key("writeConcernError");
        ensure!(!has_failed, "MongoDB write failed: {reply}");
        Ok(())
    }

    /// Sends `statements` as one command, so that a move's two updates take one round trip.
    fn write(&self, verb: &str, field: &str, statements: Vec<Document>) -> Result<u64> {
        let command = doc! { verb: self.collection.name(), field: statements, "writeConcern": { "j": self.sync } };
        self.run_command(DATABASE, command).and(Ok(0))
    }

    fn find(&self, filter: Document) -> Result<Cursor<Document>> {
        Ok(self.collection.find(filter).batch_size(CURSOR_BATCH_SIZE).run()?)
    }

    fn aggregate(&self, pipeline: Vec<Document>) -> Result<Cursor<Document>> {
        Ok(self.collection.aggregate(pipeline).batch_size(CURSOR_BATCH_SIZE).run()?)
    }

    /// A pipeline of the documents that a walk reaches, from the value of `start` in a node.
    fn walk(&self, id: u32, start: &str, from: &str, to: &str) -> Vec<Document> {
        let lookup = doc! {
            "from": self.collection.name(), "startWith": start, "connectFromField": from,
            "connectToField": to, "depthField": "steps", "as": "found",
        };
        vec![
            doc! { "$match": { "_id": id as i32 } },
            doc! { "$graphLookup": lookup },
            doc! { "$unwind": "$found" },
            doc! { "$replaceWith": "$found" },
        ]
    }

    /// The ids from the root down to a node, which is the last.
    fn lineage(&self, id: u32) -> Result<Vec<i32>> {
        let mut ids = Vec::new();
        if self.arrays {
            sum_results(self.find(doc! { "_id": id as i32 })?, |node| {
                ids.extend(
                    node.get_array("ancestors")?.into_iter().filter_map(|id| id.ok()?.as_i32()),
                );
                Ok(0)
            })?;
        } else {
            let mut pipeline = self.walk(id, "$parent", "parent", "_id");
            pipeline.push(doc! { "$sort": { "steps": -1 } });
            sum_results(self.aggregate(pipeline)?, |above| {
                ids.push(above.get_i32("_id")?);
                Ok(0)
            })?;
        }
        ids.push(id as i32);
        Ok(ids)
    }

    fn run(&self, op: Op) -> Result<u64> {
        let subtree = |id: u32| doc! { "$or": [{ "_id": id as i32 }, { "ancestors": id as i32 }] };
        match op {
            Op::Get(id) => compute_checksum(self.find(doc! { "_id": id as i32 })?),
            Op::Children(id) => compute_checksum(self.find(doc! { "parent": id as i32 })?),
            Op::Subtree(id) if self.arrays => compute_checksum(self.find(subtree(id))?),
            Op::Subtree(id) => {
                let below =
                    compute_checksum(self.aggregate(self.walk(id, "$_id", "_id", "parent"))?)?;
                Ok(self.run(Op::Get(id))? + below)
            }
            Op::Ancestors(id) if self.arrays => {
                let ids = self.lineage(id)?;
                compute_checksum(self.find(doc! { "_id": { "$in": &ids[..ids.len() - 1] } })?)
            }
            Op::Ancestors(id) => {
                compute_checksum(self.aggregate(self.walk(id, "$parent", "parent", "_id"))?)
            }
            Op::IsAncestor(above, id) => {
                Ok((above != id && self.lineage(id)?.contains(&(above as i32))).into())
            }
            Op::Lca(a, b) => {
                let common =
                    self.lineage(a)?.into_iter().zip(self.lineage(b)?).take_while(|(a, b)| a == b);
                Ok(common.last().context("no common ancestor")?.0 as u64)
            }
            Op::Sum(id) => {
                let (mut pipeline, own) = match self.arrays {
                    true => (vec![doc! { "$match": subtree(id) }], 0),
                    false => (self.walk(id, "$_id", "_id", "parent"), self.run(Op::Get(id))? % ONE),
                };
                pipeline.push(
                    doc! { "$group": { "_id": null, "sum": { "$sum": { "$toLong": "$size" } } } },
                );
                Ok(own
                    + sum_results(self.aggregate(pipeline)?, |group| {
                        Ok(group.get_i64("sum")? as u64)
                    })?)
            }
            Op::Insert(id, parent) => {
                let mut leaf = query::leaf(id, parent);
                if self.arrays {
                    leaf.insert("ancestors", self.lineage(parent)?);
                }
                self.write("insert", "documents", vec![leaf])
            }
            Op::Move(id, to) => {
                let (filter, update) = query::reparent(id, to);
                let mut updates = vec![doc! { "q": filter, "u": update }];
                if self.arrays {
                    let kept = doc! { "$slice": ["$ancestors", self.lineage(id)?.len() as i32 - 1, i32::MAX] };
                    let set = doc! { "$set": { "ancestors": { "$concatArrays": [self.lineage(to)?, kept] } } };
                    updates.push(doc! { "q": subtree(id), "u": [set], "multi": true });
                }
                self.write("update", "updates", updates)
            }
        }
    }
}

impl Peer for Mongo {
    fn transact(&mut self, ops: &[Op], done: &mut dyn FnMut(u64)) -> Result<()> {
        ops.iter().try_for_each(|&op| self.run(op).map(&mut *done))
    }

    fn set_sync(&mut self, sync: bool) -> Result<()> {
        self.sync = sync;
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.run_command("admin", doc! { "fsync": 1 })
    }

    fn handle(&self) -> Result<Option<Box<dyn Peer>>> {
        let (client, collection) = (self.client.clone(), self.collection.clone());
        Ok(Some(Box::new(Self { client, collection, owner: false, ..*self })))
    }

    fn round_trip(&mut self) -> Result<Option<f64>> {
        median_time(|| self.run_command("admin", doc! { "ping": 1 }))
    }
}

impl Drop for Mongo {
    fn drop(&mut self) {
        if self.owner
            && let Err(error) = self.collection.drop().run()
        {
            eprintln!("cannot drop MongoDB collection {}: {error}", self.collection.name());
        }
    }
}
