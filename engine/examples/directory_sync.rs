//! Syncs one directory of a file store to a client, through a read-only handle.
//!
//! The server edits its tree. The client waits for commits, reads the change feed of the subtree
//! `photos`, and keeps a copy of it in memory.
//!
//!     cargo run --example directory_sync

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use cladedb::{
    Collection, CommitWatcher, Database, Decode, Error, FeedEvent, Options, Place, Result, doc,
};
use serde::{Deserialize, Serialize};

const RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const SYNC_TIMEOUT: Duration = Duration::from_secs(60);

const ROOT: u32 = 1;
const PHOTOS: u32 = 2;
const INBOX: u32 = 3;
const HOLIDAY: u32 = 4;
const BEACH: u32 = 5;

#[derive(Serialize, Deserialize)]
struct File {
    #[serde(rename = "_id")]
    id: u32,
    parent: Option<u32>,
    name: String,
}

struct SyncClient {
    files: Collection<File>,
    commits: CommitWatcher,
    directory: u32,
    /// A real client stores the token atomically with its copy.
    token: Option<String>,
    copy: BTreeMap<u32, File>,
}

impl SyncClient {
    /// The database may be open for writing in another process.
    fn connect(path: &Path, directory: u32) -> Result<Self> {
        let db = Options::new().read_only(true).open(path)?;
        let (files, commits) = (db.collection("files"), db.watch_commits());
        Ok(Self { files, commits, directory, token: None, copy: BTreeMap::new() })
    }

    fn apply_changes(&mut self) -> Result<()> {
        let read = |token| self.files.changes().under(self.directory).since(token).run();
        let mut changes = match read(self.token.as_deref()) {
            Err(Error::InvalidChangeToken(_)) => {
                self.copy.clear();
                read(None)?
            }
            changes => changes?,
        };
        for event in &mut changes {
            match event? {
                FeedEvent::Changed(file) => self.copy.insert(file.id, file),
                FeedEvent::Deleted(id) => self.copy.remove(&id.decode::<u32>()?),
            };
        }
        self.token = Some(changes.token().to_owned());
        Ok(())
    }

    /// Waits for the next commit, applies it, and returns the paths of the copy.
    fn sync_next_commit(&mut self) -> Result<Vec<String>> {
        if self.commits.wait_timeout(SYNC_TIMEOUT)? {
            self.apply_changes()?;
        }
        let format_path = |file| {
            let lineage =
                std::iter::successors(Some(file), |it: &&File| self.copy.get(&it.parent?));
            let mut names: Vec<_> = lineage.map(|file| file.name.as_str()).collect();
            names.reverse();
            names.join("/")
        };
        let paths = self.copy.values().map(format_path).collect();
        println!("the client has {paths:?}");
        Ok(paths)
    }
}

fn main() -> Result<()> {
    let server = Database::temporary()?;
    let files = server.collection::<File>("files");
    let tree = files.ensure_tree_with("parent", doc! { "onDelete": "cascade" })?;
    files.enable_change_feed(RETENTION)?;
    let mut client = SyncClient::connect(server.path(), PHOTOS)?;

    let rows = [
        (ROOT, None, "home"),
        (PHOTOS, Some(ROOT), "photos"),
        (INBOX, Some(ROOT), "inbox"),
        (HOLIDAY, Some(INBOX), "holiday"),
        (BEACH, Some(HOLIDAY), "beach.jpg"),
    ];
    files.insert_many(rows.map(|(id, parent, name)| File { id, parent, name: name.into() }))?;
    assert_eq!(client.sync_next_commit()?, ["photos"]);

    // One write on the server brings the whole subtree to the client.
    tree.move_to(HOLIDAY, Place::Under(PHOTOS))?;
    assert_eq!(
        client.sync_next_commit()?,
        ["photos", "photos/holiday", "photos/holiday/beach.jpg"]
    );

    files.update(HOLIDAY, doc! { "$set": { "name": "crete" } })?;
    assert_eq!(client.sync_next_commit()?, ["photos", "photos/crete", "photos/crete/beach.jpg"]);

    files.delete(HOLIDAY)?;
    assert_eq!(client.sync_next_commit()?, ["photos"]);
    Ok(())
}

#[test]
fn example_runs() -> Result<()> {
    main()
}
