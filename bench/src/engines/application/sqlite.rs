//! SQLite as an application calls it: a parent column, recursive queries and cached statements.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::Backend;
use crate::datasets::application::{Comment, FileNode};
use crate::engines::sql;
use crate::workload::application::{KindTotal, PAGE_LENGTH, Request, Response};

// Only a directory has children, so the recursive steps skip the index search for other nodes.
const SUBTREE: &str = "WITH RECURSIVE subtree AS (
    SELECT * FROM nodes WHERE id = ?1 UNION ALL
    SELECT nodes.* FROM subtree CROSS JOIN nodes ON nodes.parent = subtree.id
    WHERE subtree.kind = 'directory') SELECT * FROM subtree";
// This one reads only ids, which the index covers in a table without row ids.
const COMMENTS_UNDER: &str = "WITH RECURSIVE subtree(id) AS (
    SELECT ?1 UNION ALL SELECT nodes.id FROM subtree CROSS JOIN nodes ON nodes.parent = subtree.id)
    SELECT comments.* FROM subtree CROSS JOIN comments ON comments.node = subtree.id";
const ANCESTORS: &str = "WITH RECURSIVE ancestors AS (
    SELECT * FROM nodes WHERE id = (SELECT parent FROM nodes WHERE id = ?1) UNION ALL
    SELECT nodes.* FROM ancestors CROSS JOIN nodes ON nodes.id = ancestors.parent)
    SELECT * FROM ancestors";

pub struct SqliteBackend {
    connection: Connection,
    /// Has its `LIMIT` as a literal, because binding one makes SQLite prepare the statement again.
    sorted_page_query: String,
}

impl SqliteBackend {
    /// `table_options` follows the column list of each `CREATE TABLE`.
    pub fn create_database(directory: &Path, table_options: &str) -> Result<Box<dyn Backend>> {
        let schema = format!(
            "CREATE TABLE nodes(id TEXT PRIMARY KEY, parent TEXT, name TEXT NOT NULL,
                 kind TEXT NOT NULL, size INTEGER NOT NULL, modified INTEGER NOT NULL) {table_options};
             CREATE UNIQUE INDEX nodes_by_name ON nodes(parent, name);
             CREATE INDEX nodes_by_modified ON nodes(modified);
             CREATE TABLE comments(id TEXT PRIMARY KEY, node TEXT NOT NULL, text TEXT NOT NULL) {table_options};
             CREATE INDEX comments_by_node ON comments(node);"
        );
        let connection =
            sql::create(directory, |connection| Ok(connection.execute_batch(&schema)?))?;
        let sorted_page_query = format!(
            "SELECT * FROM nodes WHERE modified > ?1 ORDER BY modified LIMIT {PAGE_LENGTH}"
        );
        Ok(Box::new(Self { connection, sorted_page_query }))
    }

    fn query_rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        decode_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.connection.prepare_cached(query)?.query_map(parameters, decode_row)?.collect()
    }

    fn query_nodes(&self, query: &str, parameters: impl Params) -> Result<Response> {
        Ok(Response::Nodes(self.query_rows(query, parameters, decode_node)?))
    }

    fn query_node(&self, query: &str, parameters: impl Params) -> Result<Response> {
        let mut statement = self.connection.prepare_cached(query)?;
        Ok(Response::Node(statement.query_row(parameters, decode_node).optional()?))
    }

    fn execute_statement(&self, statement: &str, parameters: impl Params) -> Result<Response> {
        self.connection.prepare_cached(statement)?.execute(parameters)?;
        Ok(Response::Written)
    }

    fn insert_node(&self, node: &FileNode) -> Result<Response> {
        let FileNode { id, parent, name, kind, size, modified } = node;
        let values = params![id, parent, name, kind, size, modified];
        self.execute_statement("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?)", values)
    }
}

fn decode_node(row: &Row) -> rusqlite::Result<FileNode> {
    let (id, parent, name, kind, size, modified) = row.try_into()?;
    Ok(FileNode { id, parent, name, kind, size, modified })
}

impl Backend for SqliteBackend {
    fn execute_request(&self, request: &Request) -> Result<Response> {
        match request {
            Request::InsertBatch(nodes, comments) => {
                self.execute_statement("BEGIN", [])?;
                for (node, Comment { id, node: node_id, text }) in nodes.iter().zip(comments) {
                    self.insert_node(node)?;
                    self.execute_statement(
                        "INSERT INTO comments VALUES (?, ?, ?)",
                        [id, node_id, text],
                    )?;
                }
                self.execute_statement("COMMIT", [])
            }
            Request::Get { id } => self.query_node("SELECT * FROM nodes WHERE id = ?", [id]),
            Request::Children { id } => {
                self.query_nodes("SELECT * FROM nodes WHERE parent = ?", [id])
            }
            Request::Subtree { id } => self.query_nodes(SUBTREE, [id]),
            Request::Ancestors { id } => self.query_nodes(ANCESTORS, [id]),
            Request::FindByName { parent, name } => {
                self.query_node("SELECT * FROM nodes WHERE parent = ? AND name = ?", [parent, name])
            }
            Request::SortedPage { modified_after } => {
                let nodes =
                    self.query_rows(&self.sorted_page_query, [modified_after], decode_node)?;
                Ok(Response::SortedNodes(nodes))
            }
            Request::CommentsUnder { id } => {
                Ok(Response::Comments(self.query_rows(COMMENTS_UNDER, [id], |row| {
                    Ok(Comment { id: row.get(0)?, node: row.get(1)?, text: row.get(2)? })
                })?))
            }
            Request::Filter { kind, size_above } => self.query_nodes(
                "SELECT * FROM nodes WHERE size > ? AND kind = ?",
                params![size_above, kind],
            ),
            Request::Group => {
                let query = "SELECT kind, sum(size) FROM nodes GROUP BY kind";
                Ok(Response::Totals(self.query_rows(query, [], |row| {
                    Ok(KindTotal { kind: row.get(0)?, total: row.get(1)? })
                })?))
            }
            Request::Update { id, size } => {
                self.execute_statement("UPDATE nodes SET size = ? WHERE id = ?", params![size, id])
            }
            Request::Insert(node) => self.insert_node(node),
            Request::Move { id, parent } => {
                self.execute_statement("UPDATE nodes SET parent = ? WHERE id = ?", [parent, id])
            }
        }
    }

    fn write_checkpoint(&self) -> Result<()> {
        sql::checkpoint(&self.connection)
    }

    fn close_database(self: Box<Self>) -> Result<()> {
        Ok(self.connection.close().map_err(|(_, error)| error)?)
    }
}
