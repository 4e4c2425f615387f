//! Loads a directory into a temporary database, lists its largest parts, and moves one of them.
//! The directory itself is only read.
//!
//! `cargo run --release --example disk_usage -- /usr/share`

use std::cmp::Reverse;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs, io};

use cladedb::{Collection, Database, Place, Tree, doc};
use serde::{Deserialize, Serialize};

const ROOT: i64 = 0;

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(rename = "_id")]
    id: i64,
    parent: Option<i64>,
    name: String,
    size: i64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let directory = env::args_os().nth(1).map_or_else(|| ".".into(), PathBuf::from);
    let entries = scan(&directory).map_err(|error| format!("{}: {error}", directory.display()))?;

    let db = Database::temporary()?;
    let files = db.collection::<Entry>("files");
    let start = Instant::now();
    let tree = load(&files, &entries)?;
    println!("Loaded and indexed {} entries in {:.0?}.\n", entries.len(), start.elapsed());
    print_largest(&tree)?;
    println!("\n{} entries match **/*.{{md,txt}}.", count_text_files(&tree)?);

    let [(largest, _), .., (target, _)] = &largest_directories(&tree)?[..] else { return Ok(()) };
    let start = Instant::now();
    tree.move_to(largest.id, Place::Under(target.id))?;
    let took = start.elapsed();
    let below = tree.descendant_count(largest.id)?;
    println!("\nIn the database, moved {:?} and the {below} entries below it", largest.name);
    println!("into {:?}. That took one durable commit of {took:.0?}.\n", target.name);
    Ok(print_largest(&tree)?)
}

/// Lists everything below `root`, without following links. A directory's size counts as nothing.
fn scan(root: &Path) -> io::Result<Vec<Entry>> {
    let mut entries =
        vec![Entry { id: ROOT, parent: None, name: root.display().to_string(), size: 0 }];
    let mut unread = vec![(ROOT, root.to_owned())];
    while let Some((parent, directory)) = unread.pop() {
        let listing = match fs::read_dir(&directory) {
            Err(error) if parent != ROOT => {
                eprintln!("skipped {directory:?}: {error}");
                continue;
            }
            listing => listing?,
        };
        // An entry may vanish between the listing and the look at it.
        for (file, metadata) in
            listing.flatten().filter_map(|file| file.metadata().ok().map(|it| (file, it)))
        {
            let (id, name) =
                (entries.len() as i64, file.file_name().to_string_lossy().into_owned());
            let size = if metadata.is_dir() { 0 } else { metadata.len() as i64 };
            entries.push(Entry { id, parent: Some(parent), name, size });
            if metadata.is_dir() {
                unread.push((id, file.path()));
            }
        }
    }
    Ok(entries)
}

fn load(files: &Collection<Entry>, entries: &[Entry]) -> cladedb::Result<Tree<Entry>> {
    let tree = files.ensure_tree_with("parent", doc! { "rollup": ["size"] })?;
    let mut load = files.load();
    entries.iter().try_for_each(|entry| load.push(entry))?;
    load.finish()?;
    Ok(tree)
}

/// A roll-up comes from the index, in a time that does not depend on the size of the subtree.
fn bytes_in(tree: &Tree<Entry>, id: i64) -> cladedb::Result<i64> {
    Ok(tree.rollup(id, "size")?.sum_as_i64().unwrap_or(i64::MAX))
}

fn largest_directories(tree: &Tree<Entry>) -> cladedb::Result<Vec<(Entry, i64)>> {
    let mut sized = Vec::new();
    for child in tree.children(ROOT)? {
        let child = child?;
        if tree.descendant_count(child.id)? > 0 {
            let bytes = bytes_in(tree, child.id)?;
            sized.push((child, bytes));
        }
    }
    sized.sort_by_key(|&(_, bytes)| Reverse(bytes));
    sized.truncate(5);
    Ok(sized)
}

fn count_text_files(tree: &Tree<Entry>) -> cladedb::Result<usize> {
    tree.glob_under(ROOT, "name", "**/*.{md,txt}")?
        .try_fold(0, |count, file| file.map(|_| count + 1))
}

fn print_largest(tree: &Tree<Entry>) -> cladedb::Result<()> {
    let print = |id, bytes: i64, name: &str| {
        let (megabytes, below) = (bytes as f64 / 1e6, tree.descendant_count(id)?);
        println!("{megabytes:>10.1} MB {below:>8} entries  {}", name.escape_debug());
        Ok(())
    };
    print(ROOT, bytes_in(tree, ROOT)?, "in all")?;
    largest_directories(tree)?
        .iter()
        .try_for_each(|(entry, bytes)| print(entry.id, *bytes, &entry.name))
}

#[test]
fn sizes_add_up_and_follow_a_move() -> Result<(), Box<dyn Error>> {
    let root = tempfile::tempdir()?;
    for (path, size) in [("big/inner/a.md", 70), ("big/b", 30), ("small/c", 5), ("d", 1)] {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, vec![0; size])?;
    }
    let tree = load(&Database::temporary()?.collection("files"), &scan(root.path())?)?;
    let [(big, 100), (small, 5)] = &largest_directories(&tree)?[..] else { panic!("wrong sizes") };
    tree.move_to(big.id, Place::Under(small.id))?;
    assert_eq!((bytes_in(&tree, small.id)?, bytes_in(&tree, ROOT)?), (105, 106));
    assert_eq!(count_text_files(&tree)?, 1);
    Ok(())
}
