//! cladedb as an application calls it: serde structs and `doc!` filters, with no snapshot held.

use std::path::Path;

use anyhow::Result;
use cladedb::{Collection, Database, Place, Tree, doc};

use super::Backend;
use crate::datasets::application::{Comment, FileNode};
use crate::engines::embedded;
use crate::workload::application::{PAGE_LENGTH, Request, Response};

pub struct CladeBackend {
    database: Database,
    nodes: Collection<FileNode>,
    tree: Tree<FileNode>,
    comments: Collection<Comment>,
}

impl CladeBackend {
    pub fn create_database(directory: &Path) -> Result<Box<dyn Backend>> {
        let database = embedded::open(directory)?;
        let nodes = database.collection::<FileNode>("nodes");
        let tree = nodes.ensure_tree("parent")?;
        nodes.create_index(doc! { "key": { "parent": 1, "name": 1 }, "unique": true })?;
        nodes.create_index(doc! { "key": { "modified": 1 } })?;
        let comments = database.collection::<Comment>("comments");
        comments.create_index(doc! { "key": { "node": 1 } })?;
        Ok(Box::new(Self { database, nodes, tree, comments }))
    }
}

fn collect_results<T>(cursor: impl Iterator<Item = cladedb::Result<T>>) -> cladedb::Result<Vec<T>> {
    cursor.collect()
}

impl Backend for CladeBackend {
    fn execute_request(&self, request: &Request) -> Result<Response> {
        let Self { database, nodes, tree, comments } = self;
        Ok(match request {
            Request::InsertBatch(new_nodes, new_comments) => {
                database.transaction(|transaction| {
                    for (node, comment) in new_nodes.iter().zip(new_comments) {
                        nodes.with(transaction).insert_one(node)?;
                        comments.with(transaction).insert_one(comment)?;
                    }
                    cladedb::Result::Ok(())
                })?;
                Response::Written
            }
            Request::Get { id } => Response::Node(nodes.get(id.as_str())?),
            Request::Children { id } => {
                Response::Nodes(collect_results(tree.children(id.as_str())?)?)
            }
            Request::Subtree { id } => {
                Response::Nodes(collect_results(tree.subtree(id.as_str())?)?)
            }
            Request::Ancestors { id } => {
                Response::Nodes(collect_results(tree.ancestors(id.as_str())?)?)
            }
            Request::FindByName { parent, name } => {
                Response::Node(nodes.find_one(doc! { "parent": parent, "name": name })?)
            }
            Request::SortedPage { modified_after } => {
                let query = nodes.find(doc! { "modified": { "$gt": *modified_after } });
                let query = query.sort(doc! { "modified": 1 }).limit(PAGE_LENGTH.into());
                Response::SortedNodes(collect_results(query.run()?)?)
            }
            Request::CommentsUnder { id } => {
                let filter = doc! { "node": { "$subtreeOf": id, "$from": "nodes" } };
                Response::Comments(collect_results(comments.find(filter).run()?)?)
            }
            Request::Filter { kind, size_above } => {
                let filter = doc! { "kind": *kind, "size": { "$gt": *size_above } };
                Response::Nodes(collect_results(nodes.find(filter).run()?)?)
            }
            Request::Group => {
                let group = doc! { "$group": { "_id": "$kind", "total": { "$sum": "$size" } } };
                Response::Totals(collect_results(nodes.aggregate([group]).run_as()?)?)
            }
            Request::Update { id, size } => {
                nodes.update_one(doc! { "_id": id }, doc! { "$set": { "size": *size } })?;
                Response::Written
            }
            Request::Insert(node) => {
                nodes.insert_one(node)?;
                Response::Written
            }
            Request::Move { id, parent } => {
                tree.move_to(id.as_str(), Place::Under(parent.as_str()))?;
                Response::Written
            }
        })
    }

    fn write_checkpoint(&self) -> Result<()> {
        Ok(self.database.checkpoint()?)
    }

    fn close_database(self: Box<Self>) -> Result<()> {
        Ok(self.database.close()?)
    }
}
