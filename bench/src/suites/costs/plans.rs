//! The planner's choices against every alternative, and the unit costs behind its constants.

use anyhow::{Result, ensure};
use cladedb::bson::{Bson, Document, doc};
use cladedb::{Collection, Error, Snapshot};
use fastrand::Rng;
use tempfile::TempDir;

use crate::engines::embedded;
use crate::harness::Session;
use crate::harness::report::{Limit, Unit};
use crate::harness::runner::{quantile, timed};

const QUERY_COUNT: f64 = 300.0;
const MAX_DOCUMENT_COUNT: usize = 100_000;
const REPETITIONS: usize = 3;

type Events<'s> = Collection<Document, &'s Snapshot>;

/// A value in `1..=limit`, uniform on a logarithmic scale.
fn generate_skewed(random: &mut Rng, limit: i32) -> i32 {
    f64::from(limit).powf(random.f64()) as i32
}

/// `at` follows the storage order, `epoch` correlates with it, and `unique` is a permutation.
fn generate_event(random: &mut Rng, id: i32, unique: i32, count: i32) -> Document {
    doc! {
        "_id": id,
        "parent": (id > 0).then(|| (id - 1) / 6),
        "at": id,
        "epoch": id * 50 / count,
        "unique": unique,
        "kind": random.i32(0..10),
        "user": generate_skewed(random, 1000),
        "tags": [random.i32(0..20), 20 + generate_skewed(random, 200)],
        "size": random.i32(0..1000),
    }
}

#[derive(Clone, Default)]
struct GeneratedQuery {
    filter: Document,
    sort: Document,
    skip: u64,
    limit: Option<u64>,
}

fn generate_condition(random: &mut Rng, count: i32) -> Document {
    let low = random.i32(0..count);
    let range = doc! { "$gte": low, "$lt": low + generate_skewed(random, count) };
    match random.u8(0..9) {
        0 => doc! { "at": range },
        1 => doc! { "unique": range },
        2 => doc! { "epoch": random.i32(0..50) },
        3 => doc! { "kind": random.i32(0..10) },
        4 => doc! { "user": generate_skewed(random, 1000) },
        5 => doc! { "tags": { "$all": [random.i32(0..20), 20 + generate_skewed(random, 200)] } },
        6 => doc! { "_id": { "$subtreeOf": generate_skewed(random, count / 6) } },
        7 => doc! { "size": { "$lt": generate_skewed(random, 1000) } },
        _ => doc! { "$or": [{ "user": generate_skewed(random, 1000) }, { "unique": range }] },
    }
}

/// Only a sorted query has a limit, because the plan of an unsorted one must not depend on it.
fn generate_query(random: &mut Rng, count: i32) -> GeneratedQuery {
    let conditions: Vec<_> =
        (0..random.u8(1..=3)).map(|_| generate_condition(random, count)).collect();
    let mut query =
        GeneratedQuery { filter: doc! { "$and": conditions }, ..GeneratedQuery::default() };
    if random.bool() {
        let field = ["at", "unique", "size"][random.usize(..3)];
        query.sort = doc! { field: if random.bool() { 1 } else { -1 } };
        query.limit = [Some(10), Some(100), None][random.usize(..3)];
    }
    query
}

/// Returns the result count and the shortest time in nanoseconds, or `None` if `hint` numbers no
/// plan. A run that takes longer than `cutoff` is not repeated.
fn measure_query(
    events: &Events<'_>,
    query: &GeneratedQuery,
    hint: &Bson,
    cutoff: f64,
) -> Result<Option<(usize, f64)>> {
    let (mut result_count, mut shortest) = (0, f64::MAX);
    for _ in 0..REPETITIONS {
        let mut find =
            events.find(&query.filter).sort(&query.sort).skip(query.skip).hint(hint.clone());
        if let Some(limit) = query.limit {
            find = find.limit(limit);
        }
        let (outcome, time) = timed(|| {
            Ok(find
                .run_raw()
                .and_then(|mut results| results.try_fold(0, |count, it| it.map(|_| count + 1))))
        })?;
        result_count = match outcome {
            Err(Error::IndexNotFound(_)) => return Ok(None),
            outcome => outcome?,
        };
        shortest = shortest.min(time);
        if time > cutoff {
            break;
        }
    }
    Ok(Some((result_count, shortest)))
}

/// The time of the chosen plan over that of the quickest.
fn measure_plan_ratio(events: &Events<'_>, query: &GeneratedQuery) -> Result<f64> {
    let chosen = measure_query(events, query, &doc! {}.into(), f64::MAX)?;
    let Some((expected_count, chosen_time)) = chosen else {
        anyhow::bail!("{} has no plan", query.filter)
    };
    let mut best_time = chosen_time;
    for number in 0.. {
        let hint = doc! { "$plan": number }.into();
        let Some((count, time)) = measure_query(events, query, &hint, 3.0 * best_time)? else {
            break;
        };
        ensure!(count == expected_count, "plan {number} of {} has a wrong result", query.filter);
        best_time = best_time.min(time);
    }
    Ok(chosen_time / best_time)
}

fn report_plan_quality(session: &mut Session, events: &Events<'_>, count: i32) -> Result<()> {
    let query_count = (QUERY_COUNT * session.options.run_length().share.min(1.0)).ceil() as usize;
    let random = &mut Rng::with_seed(2);
    let (mut ratios, mut worst) = (Vec::new(), (0.0, String::new()));
    for query in (0..query_count).map(|_| generate_query(random, count)) {
        let ratio = measure_plan_ratio(events, &query)?;
        if ratio > worst.0 {
            worst = (ratio, format!("{} by {}, limit {:?}", query.filter, query.sort, query.limit));
        }
        ratios.push(ratio);
    }
    let note = format!("the chosen plan over the best, in {query_count} queries");
    let percentile = quantile(&mut ratios, 0.99);
    session.report.cost("plan-quality/p99", percentile, Unit::Ratio, Limit::AtMost(2.0), &note)?;
    Ok(session.report.cost(
        "plan-quality/worst",
        worst.0,
        Unit::Ratio,
        Limit::AtMost(10.0),
        &worst.1,
    )?)
}

/// Each figure is the difference between two forced plans, for one row.
fn report_unit_costs(session: &mut Session, events: &Events<'_>, count: i32) -> Result<()> {
    let measure = |filter: Document, sort: Document, skip: i32, hint: Bson| -> Result<f64> {
        let query = GeneratedQuery { filter, sort, skip: skip as u64, limit: None };
        let measured = measure_query(events, &query, &hint, f64::MAX)?;
        Ok(measured.ok_or_else(|| anyhow::anyhow!("the hint {hint} names no index"))?.1
            / f64::from(count))
    };
    let scan = |filter, sort| measure(filter, sort, 0, doc! { "$natural": 1 }.into());
    let read_index = |filter, skip| measure(filter, doc! { "unique": 1 }, skip, "unique_1".into());
    let (near_document, key) = (scan(doc! {}, doc! {})?, read_index(doc! {}, count)?);
    let sought: Vec<_> = (0..count).step_by(256).collect();
    let seeks = read_index(doc! { "unique": { "$in": &sought } }, count)?;
    for (name, cost) in [
        ("near-document", near_document),
        ("far-document", read_index(doc! {}, 0)? - key),
        ("key", key),
        ("seek", seeks * f64::from(count) / sought.len() as f64),
        ("test", scan(doc! { "size": { "$gte": 0 } }, doc! {})? - near_document),
        ("sort", scan(doc! {}, doc! { "at": 1 })? - 2.0 * near_document),
    ] {
        let note = format!("for {} in planner/cost.rs", name.to_uppercase().replace('-', "_"));
        session.report.cost(
            &format!("unit-costs/{name}"),
            cost,
            Unit::Nanoseconds,
            Limit::None,
            &note,
        )?;
    }
    Ok(())
}

pub fn run(session: &mut Session, node_count: usize) -> Result<()> {
    let count = node_count.clamp(100, MAX_DOCUMENT_COUNT) as i32;
    let directory = TempDir::new_in(&session.scratch)?;
    let db = embedded::open(directory.path())?;
    let events = db.collection::<Document>("events");
    let random = &mut Rng::with_seed(1);
    let mut permutation: Vec<_> = (0..count).collect();
    random.shuffle(&mut permutation);
    events.insert_many(
        (0..count).zip(permutation).map(|(id, unique)| generate_event(random, id, unique, count)),
    )?;
    for field in ["at", "epoch", "unique", "kind", "tags"] {
        events.create_index(doc! { "key": { field: 1 } })?;
    }
    events.create_index(doc! { "key": { "user": 1, "at": 1 } })?;
    events.create_index(doc! { "key": { "parent": "tree" } })?;
    db.checkpoint()?;
    let snapshot = db.snapshot();
    if session.options.wants("unit-costs") {
        report_unit_costs(session, &events.with(&snapshot), count)?;
    }
    if session.options.wants("plan-quality") {
        report_plan_quality(session, &events.with(&snapshot), count)?;
    }
    Ok(())
}
