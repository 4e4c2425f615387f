//! Random writes between the calls of several clients, whose copies must converge.

use std::collections::BTreeSet;

use cladedb::bson::{Bson, Document};
use cladedb::{Collection, Database, Durability, Error, Options, doc};
use fastrand::Rng;

use super::{Client, Documents, create_feed, read_documents};
use crate::support::{assert_sound, get_first_seed, run};

const ID_COUNT: i32 = 40;

/// Commits up to three random writes, unless they break a rule of the tree.
fn write_randomly(db: &Database, rng: &mut Rng, revision: i32) {
    let result = db.transaction(|txn| {
        let collection = txn.collection::<Document>("c");
        for _ in 0..rng.usize(1..=3) {
            let (id, parent) = (rng.i32(0..ID_COUNT), rng.i32(0..ID_COUNT));
            let parent = if collection.contains(parent)? { parent.into() } else { Bson::Null };
            if !collection.contains(id)? {
                collection
                    .insert_one(doc! { "_id": id, "parent": parent, "revision": revision })?;
                continue;
            }
            match rng.u8(..12) {
                0..4 => drop(collection.update(id, doc! { "$set": { "parent": parent } })?),
                4 => drop(collection.update(id, doc! { "$unset": { "parent": "" } })?),
                5 => drop(collection.delete(id)?),
                6 => {
                    collection.delete(id)?;
                    collection.insert_one(doc! { "_id": id, "parent": parent })?;
                }
                _ => drop(collection.update(id, doc! { "$set": { "revision": revision } })?),
            }
        }
        Ok(())
    });
    match result {
        Ok(()) | Err(Error::Cycle(_) | Error::HasChildren { .. } | Error::MissingParent { .. }) => {
        }
        Err(error) => panic!("{error}"),
    }
}

fn select_subtree(documents: &Documents, root: i32) -> Documents {
    let get_parent = |id: &i32| documents[id].get_i32("parent").ok();
    let is_inside = |id| std::iter::successors(Some(id), get_parent).any(|id| id == root);
    let inside = documents.iter().filter(|(id, _)| is_inside(**id));
    inside.map(|(id, document)| (*id, document.clone())).collect()
}

fn check_client(
    client: &mut Client,
    collection: &Collection<Document>,
    documents: &Documents,
    rng: &mut Rng,
) {
    let Some(root) = client.under else {
        client.sync(collection, rng.u64(0..12)).unwrap();
        assert!(client.has_more || client.copy == *documents);
        return;
    };
    let mut permitted_ids: BTreeSet<_> = client.copy.keys().copied().collect();
    let listed_ids = client.sync(collection, 0).unwrap();
    assert_eq!(client.copy, select_subtree(documents, root));
    permitted_ids.extend(client.copy.keys());
    assert!(listed_ids.iter().all(|id| permitted_ids.contains(id)), "{listed_ids:?}");
}

/// Runs each statement as a command of its own, so that every prefix must be a valid forest.
fn update_replica(
    collection: &Collection<Document>,
    replica: &Database,
    token: &mut Option<String>,
) {
    let mut commands = collection.changes().since(token.as_deref()).run_as_commands().unwrap();
    for command in &mut commands {
        let command = command.unwrap();
        let list_name = if command.contains_key("update") { "updates" } else { "deletes" };
        for statement in command.get_array(list_name).unwrap() {
            let mut single = command.clone();
            single.insert(list_name, vec![statement.clone()]);
            let reply = run(replica, single);
            assert!(!reply.contains_key("writeErrors"), "{statement} gave {reply}");
        }
    }
    *token = Some(commands.token().to_owned());
    assert_eq!(read_documents(&replica.collection("c")), read_documents(collection));
}

#[test]
fn clients_and_replicas_converge() {
    let policies = ["refuse", "cascade", "adopt", "detach"].into_iter().cycle();
    for (seed, on_delete) in (get_first_seed()..).zip(policies).take(4) {
        println!("seed {seed}");
        let (mut rng, directory) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let options = Options::new().durability(Durability::Os);
        let mut db = options.open(&directory).unwrap();
        create_feed(&db, on_delete);
        let (replica, mut replica_token) = (Database::temporary().unwrap(), None);
        create_feed(&replica, on_delete);
        let subtree_clients = (0..8).map(Client::from_subtree);
        let mut clients: Vec<_> = subtree_clients.chain(vec![Client::default(); 4]).collect();
        for step in 0..600 {
            write_randomly(&db, &mut rng, step);
            if step % 250 == 249 {
                drop(db);
                if step > 250 {
                    Database::compact(&directory, &options).unwrap();
                }
                db = options.open(&directory).unwrap();
            }
            let collection = db.collection("c");
            let documents = read_documents(&collection);
            for (index, client) in clients.iter_mut().enumerate() {
                if rng.u32(..2 << (index % 5)) == 0 {
                    check_client(client, &collection, &documents, &mut rng);
                } else if rng.u32(..200) == 0 {
                    *client = Client { under: client.under, ..Client::default() };
                }
            }
            if rng.u32(..20) == 0 {
                update_replica(&collection, &replica, &mut replica_token);
            }
        }
        assert_sound(&db);
    }
}
