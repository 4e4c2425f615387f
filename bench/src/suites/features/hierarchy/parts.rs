//! The explosion of a bill of materials, against a recursive query and a traversal in the application.

use anyhow::{Context, Result};
use cladedb::bson::{Document, doc};
use fastrand::Rng;
use foldhash::HashMap;
use rusqlite::params;

use super::super::arena::Arena;
use super::DATA_NAME;
use crate::engines::embedded;
use crate::engines::sql::insert_all;
use crate::harness::Session;

const LEVEL_COUNT: u32 = 5;
const PARTS_PER_ASSEMBLY: u32 = 8;

/// A part of an assembly, and its quantity there.
type Component = (u32, u32);

/// Computes the checksum of the explosion of `product`, and reads each assembly's components once.
fn explode_product(
    product: u32,
    mut list_components: impl FnMut(u32, &mut Vec<Component>) -> Result<()>,
) -> Result<u64> {
    // Ids ascend from level to level, so ascending ids are a topological order.
    let mut pending = std::collections::BinaryHeap::from([std::cmp::Reverse(product)]);
    let mut totals = HashMap::from_iter([(product, 1_u64)]);
    let mut components = Vec::new();
    while let Some(std::cmp::Reverse(assembly)) = pending.pop() {
        list_components(assembly, &mut components)?;
        let assembly_total = totals[&assembly];
        for (part, quantity) in components.drain(..) {
            *totals.entry(part).or_insert_with(|| {
                pending.push(std::cmp::Reverse(part));
                0
            }) += assembly_total * u64::from(quantity);
        }
    }
    totals.remove(&product);
    Ok(totals.into_iter().map(|(part, total)| u64::from(part) * total).sum())
}

pub fn run(session: &mut Session) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    let level_size = (session.options.sample.min(session.options.nodes) as u32 / 500).max(10);
    let mut edges = Vec::new();
    for assembly in 0..level_size * (LEVEL_COUNT - 1) {
        let first_part = (assembly / level_size + 1) * level_size;
        for part in
            rng.choose_multiple(first_part..first_part + level_size, PARTS_PER_ASSEMBLY as usize)
        {
            edges.push((assembly, part, rng.u32(1..5)));
        }
    }
    edges.sort_unstable();
    let arena = Arena::with_data_name(
        session,
        DATA_NAME,
        |db| {
            let index =
                doc! { "key": { "part": "closure" }, "node": "assembly", "links": "children" };
            embedded::load(db, "edges", &[index], (0..).zip(&edges), |(id, edge), out| {
                let fields =
                    [("_id", id), ("assembly", edge.0), ("part", edge.1), ("quantity", edge.2)];
                fields.into_iter().for_each(|(name, value)| embedded::append_int(out, name, value));
                Ok(())
            })
        },
        |connection| {
            connection.execute_batch(
                "CREATE TABLE edge(assembly INT, part INT, quantity INT, PRIMARY KEY(assembly, part))
                   WITHOUT ROWID",
            )?;
            insert_all(connection, "edge", edges.iter(), |it, bind| bind(params![it.0, it.1, it.2]))
        },
    )?;
    let mut cases = Vec::new();
    for product in 0..level_size {
        let answer = explode_product(product, |assembly, components| {
            let own = edges.iter().skip((assembly * PARTS_PER_ASSEMBLY) as usize);
            components.extend(own.take(PARTS_PER_ASSEMBLY as usize).map(|edge| (edge.1, edge.2)));
            Ok(())
        })?;
        cases.push((product, answer));
    }
    let closure = arena.db.collection::<Document>("edges").closure("part");
    arena.reads(
        session,
        "explode",
        &cases,
        |snapshot, product| {
            let parts = closure.with(snapshot).explode(product, "quantity")?;
            let terms = parts.iter().map(|it| Some(it.id.as_i32()? as u64 * it.quantity.as_i32()? as u64));
            terms.sum::<Option<u64>>().context("a part's id or quantity is not a 32-bit integer")
        },
        &[
            ("cte", &|sql, product| {
                let mut answer = 0;
                sql.for_each(
                    "WITH RECURSIVE path(part, total) AS (
                       SELECT part, quantity FROM edge WHERE assembly=? UNION ALL
                       SELECT edge.part, total*quantity FROM path CROSS JOIN edge ON assembly=path.part)
                     SELECT part, sum(total) FROM path GROUP BY part",
                    [product],
                    |row| {
                        answer += u64::from(row.get::<_, u32>(0)?) * u64::from(row.get::<_, u32>(1)?);
                        Ok(())
                    },
                )?;
                Ok(answer)
            }),
            ("loop", &|sql, product| {
                explode_product(*product, |assembly, components| {
                    sql.for_each("SELECT part, quantity FROM edge WHERE assembly=?", [assembly], |row| {
                        components.push((row.get(0)?, row.get(1)?));
                        Ok(())
                    })
                })
            }),
        ],
    )
}
