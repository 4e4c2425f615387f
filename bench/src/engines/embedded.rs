//! cladedb as every row uses it: through its public API, with borrowed documents.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use cladedb::bson::Document;
use cladedb::bson::spec::ElementType;
use cladedb::index::DocBuilder;
use cladedb::{Database, DocRef, Durability, Options, Snapshot, ValueRef};

/// The name of a database within its instance's directory.
pub const DATABASE: &str = "db";

/// The collection that [`import_command`] fills.
pub const IMPORTED: &str = "imported";

/// Opens the database under `dir`. Its commits do not sync unless they ask to.
pub fn open(dir: &Path) -> Result<Database> {
    Ok(Options::new().durability(Durability::Os).open(dir.join(DATABASE))?)
}

/// `clade import` of a CSV file into a new database under `dir`, with a tree index.
pub fn import_command(clade: &Path, dir: &Path, file: &Path) -> Command {
    let mut command = Command::new(clade);
    command.arg("import").arg(dir.join(DATABASE)).arg(IMPORTED).arg(file);
    command.args(["--parent", "parent"]);
    command
}

/// Replaces the contents of `buffer` with the document that `fill` builds.
#[inline]
pub fn encode(
    buffer: &mut Vec<u8>,
    fill: impl FnOnce(&mut DocBuilder) -> Result<()>,
) -> Result<&[u8]> {
    buffer.clear();
    let mut document = DocBuilder::after(std::mem::take(buffer));
    fill(&mut document)?;
    *buffer = document.finish();
    Ok(buffer)
}

#[inline]
pub fn append_int(document: &mut DocBuilder, name: &str, value: u32) {
    document.append(name, ValueRef::new(ElementType::Int32, &value.to_le_bytes()));
}

/// Declares the indexes of a collection, and loads a document for each item.
pub fn load<T>(
    db: &Database,
    collection: &str,
    indexes: &[Document],
    items: impl Iterator<Item = T>,
    fill: impl Fn(T, &mut DocBuilder) -> Result<()>,
) -> Result<()> {
    let collection = db.collection::<Document>(collection);
    indexes.iter().try_for_each(|index| collection.create_index(index).map(drop))?;
    let (mut load, mut buffer) = (collection.load(), Vec::new());
    for item in items {
        load.push_raw(encode(&mut buffer, |document| fill(item, document))?)?;
    }
    load.finish()?;
    Ok(())
}

/// What a document adds to an answer.
#[inline]
pub fn hit(document: DocRef) -> Result<u64> {
    let size = document.get("size").and_then(|size| size.as_i64());
    Ok(crate::datasets::checksum::hit(size.context("a document has no size")? as u32))
}

/// The answer that lists these documents.
#[inline]
pub fn hits<'a>(documents: impl Iterator<Item = cladedb::Result<DocRef<'a>>>) -> Result<u64> {
    let mut answer = 0;
    for document in documents {
        answer += hit(document?)?;
    }
    Ok(answer)
}

/// Runs a pipeline, and lists the documents that it has joined to each result as `found`.
pub fn joined(snapshot: &Snapshot, collection: &str, stages: [Document; 2]) -> Result<u64> {
    let mut answer = 0;
    snapshot.collection::<Document>(collection).aggregate(stages).for_each_raw(|result| {
        let found = result.get("found").and_then(|found| found.as_array()).into_iter().flatten();
        // Anything but a document with a size adds nothing, and so makes the answer wrong.
        answer += found.filter_map(|one| hit(one.as_document()?).ok()).sum::<u64>();
        Ok(())
    })?;
    Ok(answer)
}
