//! A page of 50 children by descending score, against a table clustered in that order.
//!
//! Both rows cycle through the same number of pages, so that their working sets are equal.

use anyhow::Result;
use cladedb::bson::{Document, doc};
use cladedb::{PageToken, Snapshot};
use fastrand::Rng;
use rusqlite::params;

use super::super::arena::{Arena, NODES};
use super::DATA_NAME;
use crate::datasets::checksum::hit;
use crate::engines::embedded;
use crate::engines::sql::insert_all;
use crate::harness::Session;

const PAGE_SIZE: usize = 50;
const NARROW_CHILD_COUNT: usize = 100;

/// The fields are in the order of siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Comment {
    parent: u32,
    negated_score: i32,
    id: u32,
    size: u32,
}

pub fn run(session: &mut Session) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    let wide_child_count = (session.options.nodes / 2).max(NARROW_CHILD_COUNT);
    let case_count = (wide_child_count / 1000).max(2);
    // Parent 0 is the wide one.
    let narrow_parents = (1..=case_count as u32).flat_map(|id| [id; NARROW_CHILD_COUNT]);
    let parents = std::iter::repeat_n(0, wide_child_count).chain(narrow_parents);
    let mut comments = Vec::from_iter(parents.zip(case_count as u32 + 1..).map(|(parent, id)| {
        Comment { parent, negated_score: -rng.i32(0..10_000), id, size: rng.u32(..10_000) }
    }));
    comments.sort_unstable();
    let arena = Arena::with_data_name(
        session,
        DATA_NAME,
        |db| {
            let index = doc! { "key": { "parent": "tree" }, "orderBy": { "score": -1 } };
            let roots = (0..=case_count as u32).map(Err);
            embedded::load(
                db,
                NODES,
                &[index],
                roots.chain(comments.iter().map(Ok)),
                |node, out| {
                    embedded::append_int(
                        out,
                        "_id",
                        node.map_or_else(|id| id, |comment| comment.id),
                    );
                    if let Ok(comment) = node {
                        embedded::append_int(out, "parent", comment.parent);
                        embedded::append_int(out, "score", comment.negated_score.unsigned_abs());
                        embedded::append_int(out, "size", comment.size);
                    }
                    Ok(())
                },
            )
        },
        |connection| {
            connection.execute_batch(
                "CREATE TABLE comment(parent INT, negated_score INT, id INT, size INT,
                   PRIMARY KEY(parent, negated_score, id)) WITHOUT ROWID",
            )?;
            insert_all(connection, "comment", comments.iter(), |it, bind| {
                bind(params![it.parent, it.negated_score, it.id, it.size])
            })
        },
    )?;
    let tree = arena.db.collection::<Document>(NODES).tree("parent");
    for (row, is_wide) in [("page-of-100", false), ("page-of-1m", true)] {
        let mut cases = Vec::new();
        for case in 0..case_count {
            let (first_index, child_count) = match is_wide {
                true => (0, wide_child_count),
                false => (wide_child_count + case * NARROW_CHILD_COUNT, NARROW_CHILD_COUNT),
            };
            let index = first_index + rng.usize(..child_count - PAGE_SIZE);
            let (last, page) = (comments[index], &comments[index + 1..][..PAGE_SIZE]);
            let token = tree.get_page_token(last.parent, last.id)?;
            cases.push(((last, token), page.iter().map(|comment| hit(comment.size)).sum()));
        }
        arena.reads(
            session,
            row,
            &cases,
            |snapshot: &Snapshot, (last, token): &(Comment, PageToken)| {
                let page =
                    tree.with(snapshot).children_page_raw(last.parent, Some(token), PAGE_SIZE)?;
                embedded::hits(page.into_iter().map(Ok))
            },
            &[("clustered", &|sql, (last, _)| {
                sql.hits(
                    "SELECT size FROM comment WHERE parent=? AND (negated_score, id)>(?, ?)
                     ORDER BY negated_score, id LIMIT 50",
                    params![last.parent, last.negated_score, last.id],
                )
            })],
        )?;
    }
    Ok(())
}
