//! `clade changes`.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use serde_json::json;

use super::{Sandbox, json};

const TREE_INDEX: &str = r#"{"createIndexes": "shop", "indexes": [{"key": {"parent": "tree"}}]}"#;

fn create_shop_with_feed() -> Sandbox {
    let shop = Sandbox::with_shop();
    shop.feed("exec db", r#"{"collMod": "shop", "changeFeed": true}"#);
    shop
}

#[test]
fn replies_are_printed_one_per_line() {
    let shop = create_shop_with_feed();
    let pages: Vec<_> = shop.run("changes db shop --limit 3").lines().map(json).collect();
    let summarize = |page: &serde_json::Value| {
        (page["changes"].as_array().unwrap().len(), page["more"].as_bool().unwrap())
    };
    assert_eq!(Vec::from_iter(pages.iter().map(summarize)), [(3, true), (1, false)]);

    let subtree = json(&shop.run("changes db shop --under 2"));
    assert_eq!(summarize(&subtree), (2, false));
    let delete =
        r#"{"delete": "shop", "deletes": [{"q": {"_id": {"$subtreeOf": 2}}, "limit": 0}]}"#;
    shop.feed("exec db", delete);
    let since = format!("changes db shop --since {}", subtree["next"].as_str().unwrap());
    let deleted = json(&shop.run(&format!("{since} --under 2")));
    assert_eq!(summarize(&deleted), (2, false));
    assert_eq!(deleted["changes"][0]["deleted"], true);
    shop.assert_fails(&since, "", &["under", "286"]);
    Sandbox::with_shop().assert_fails("changes db shop", "", &["collMod"]);
}

#[test]
fn commands_keep_value_types() {
    let shop = create_shop_with_feed();
    let insert = r#"{"insert": "shop", "documents": [{"_id": {"$numberLong": "0"}, "parent": 3, "price": 2.0}]}"#;
    shop.feed("exec db", insert);
    let commands = shop.run("changes db shop --commands");
    shop.feed("exec replica", &format!("{TREE_INDEX}\n{commands}"));
    assert_eq!(shop.run("changes db shop --commands").matches("$numberLong").count(), 2);
    let export_sorted = |database: &str| {
        let text = shop.run(&format!("export {database} shop"));
        text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(export_sorted("replica"), export_sorted("db"));
}

/// A child process that is killed when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Process {
    fn read_line(&mut self) -> String {
        let bytes = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap());
        bytes.lines().next().unwrap().unwrap()
    }

    fn write_line(&mut self, line: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn run_command(&mut self, command: &str) -> serde_json::Value {
        self.write_line(command);
        json(&self.read_line())
    }
}

/// An insert, a move or a delete, which may be rejected for a cycle or a missing parent.
fn generate_write(rng: &mut fastrand::Rng) -> String {
    let (id, parent) = (rng.u32(5..30), rng.u32(1..20));
    let update =
        json!({ "q": { "_id": id }, "u": { "$set": { "parent": parent } }, "upsert": true });
    let delete = json!({ "q": { "_id": { "$subtreeOf": id } }, "limit": 0 });
    match rng.u8(..8) {
        0 => json!({ "delete": "shop", "deletes": [delete] }).to_string(),
        _ => json!({ "update": "shop", "updates": [update] }).to_string(),
    }
}

#[test]
fn replica_converges_across_kills_of_the_writer_and_the_follower() {
    let (shop, mut rng) = (create_shop_with_feed(), fastrand::Rng::with_seed(1));
    let mut replica = Process(shop.spawn("exec replica"));
    replica.run_command(TREE_INDEX);
    let follow = "changes db shop --follow --commands";
    let (mut writer, mut follower) = (Process(shop.spawn("exec db")), Process(shop.spawn(follow)));
    for round in 0..18 {
        for _ in 0..rng.u32(..30) {
            writer.run_command(&generate_write(&mut rng));
        }
        if round % 2 == 1 {
            writer.write_line(&generate_write(&mut rng));
            drop(writer);
            if round % 6 == 1 {
                shop.run("compact db");
            }
            writer = Process(shop.spawn("exec db"));
        }
        let marker = format!("round {round}.");
        let update = json!({ "q": { "_id": 1 }, "u": { "$set": { "name": marker } } });
        writer.run_command(&json!({ "update": "shop", "updates": [update] }).to_string());

        let mut has_marker = false;
        let token = loop {
            let command = follower.read_line();
            let reply = replica.run_command(&command);
            assert!(reply["ok"] == 1 && reply["writeErrors"].is_null(), "{command} gave {reply}");
            has_marker |= command.contains(&marker);
            if let (true, Some(token)) = (has_marker, json(&command)["comment"].as_str()) {
                break token.to_owned();
            }
        };
        let find = r#"{"find": "shop", "sort": {"$tree": 1}}"#;
        assert_eq!(replica.run_command(find), writer.run_command(find));
        if round % 3 == 2 {
            follower = Process(shop.spawn(&format!("{follow} --since {token}")));
        }
    }
}

#[test]
fn follow_prints_a_reply_for_each_change_of_the_subtree() {
    let shop = create_shop_with_feed();
    let mut follower = Process(shop.spawn("changes db shop --under 2 --follow"));
    assert_eq!(json(&follower.read_line())["changes"].as_array().unwrap().len(), 2);
    shop.feed("exec db", r#"{"insert": "shop", "documents": [{"_id": 5, "parent": 4}]}"#);
    shop.feed("exec db", r#"{"delete": "shop", "deletes": [{"q": {"_id": 3}, "limit": 1}]}"#);
    assert_eq!(json(&follower.read_line())["changes"], json!([{ "_id": 3, "deleted": true }]));
}
