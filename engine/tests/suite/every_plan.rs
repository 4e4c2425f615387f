//! Every plan of a random query over random documents and indexes gives what a scan gives: with a
//! sort, in the same order. Under each plan, a page is a slice of the whole result.

use cladedb::bson::Document;
use cladedb::{Collection, Durability, Error, Options, Result, doc};
use cladedb_generators::{QueryConfig, QueryGenerator, generate_bytes};

const DOCUMENT_COUNT: i32 = 150;

/// Returns the results of each plan in turn. The first plan is the scan.
pub fn results_of_every_plan<R>(run: impl Fn(Document) -> Result<R>) -> Vec<R> {
    let results = (0..).map_while(|plan| match run(doc! { "$plan": plan }) {
        Err(Error::IndexNotFound(_)) if plan > 0 => None,
        result => Some(result.unwrap()),
    });
    results.collect()
}

pub fn ids(documents: impl Iterator<Item = Result<Document>>) -> Result<Vec<i32>> {
    documents.map(|document| Ok(document?.get_i32("_id")?)).collect()
}

/// Returns the number of plans.
fn check_query(
    c: &Collection<Document>,
    generator: &mut QueryGenerator<'_>,
    seed: u64,
) -> Result<usize> {
    let filter = if generator.is_one_in(10) {
        doc! {}
    } else {
        generator.generate_filter(2)
    };
    let sort = generator.generate_sort();
    let scan = c.find(&filter).sort(&sort).hint(doc! { "$natural": 1 }).run().and_then(ids);
    let mut expected = match scan {
        Err(Error::InvalidArgument(cause)) if cause.contains("different arrays") => return Ok(0),
        scan => scan?,
    };
    let (skip, limit) =
        (generator.choose_item(&[0, 0, 2, 35]), generator.choose_item(&[1, 3, 40, 1000]));
    let read_result_and_page = |hint: Option<Document>| {
        let find = || {
            let find = c.find(&filter).sort(&sort);
            if let Some(hint) = &hint { find.hint(hint.clone()) } else { find }
        };
        let page = find().skip(skip as u64).limit(limit as u64);
        Ok((ids(find().run()?)?, ids(page.run()?)?))
    };
    let mut results = results_of_every_plan(|hint| read_result_and_page(Some(hint)));
    results.push(read_result_and_page(None)?);
    for (plan, (mut result, page)) in results.iter().cloned().enumerate() {
        let describe_case = || {
            let explained =
                c.find(&filter).sort(&sort).hint(doc! { "$plan": plan as i64 }).explain();
            format!("seed {seed}: {filter} by {sort}\n{:?}\n{explained:?}", c.list_indexes())
        };
        let slice: Vec<_> = result.iter().copied().skip(skip).take(limit).collect();
        assert_eq!(page, slice, "skip {skip}, limit {limit}; {}", describe_case());
        // Only a sort makes the order the same in every plan.
        if sort.is_empty() {
            result.sort_unstable();
            expected.sort_unstable();
        }
        assert_eq!(result, expected, "{}", describe_case());
    }
    let mut counts = results_of_every_plan(|hint| c.find(&filter).hint(hint).count());
    counts.push(c.count_documents(&filter)?);
    assert!(
        counts.iter().all(|it| *it == expected.len() as u64),
        "seed {seed}: {filter}: {counts:?}"
    );
    Ok(results.len() - 1)
}

/// Ignores the validation errors that random writes can cause.
fn ignore_rejection<T>(outcome: Result<T>) -> Result<()> {
    match outcome {
        Err(Error::InvalidDocument(cause)) if cause.contains("parallel arrays") => Ok(()),
        Err(Error::MissingParent { .. } | Error::HasChildren { .. }) => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn check_seed(seed: u64) -> Result<usize> {
    let bytes = generate_bytes(seed, 1 << 18);
    let nesting_period = [2, 5, 1000][seed as usize % 3];
    let config = QueryConfig { id_count: DOCUMENT_COUNT, nesting_period, has_edge_cases: false };
    let mut generator = QueryGenerator::new(&bytes, config);
    let db = Options::new().durability(Durability::Os).open_temporary()?;
    let c = db.collection::<Document>("c");
    c.create_index(doc! { "key": { "parent": "tree" }, "name": "tree", "onDelete": "adopt" })?;
    c.create_index(
        doc! { "key": { "parents": "closure" }, "name": "closure", "onDelete": "unlink" },
    )?;
    c.insert_many(
        (0..DOCUMENT_COUNT).map(|id| generator.generate_document(id)).collect::<Vec<_>>(),
    )?;

    let mut plans = 0;
    for round in 0..3 {
        for number in 0..3 {
            let mut index = generator.generate_index();
            index.insert("name", format!("index {round}{number}"));
            index.insert("clustered", (round, number) == (1, 0));
            // Parallel arrays can only be refused one by one once the index exists.
            if let Err(Error::InvalidDocument(_)) = c.create_index(&index) {
                let fields = index.get_document("key")?.keys();
                let first = fields.map(|path| &path[..1]).min().unwrap_or("a");
                // Losing a field can bring a document, arrays and all, into a partial index.
                let outcome = c.update_many(doc! {}, doc! { "$unset": { first: 1 } });
                let is_partial = |it: &Document| it.contains_key("partialFilterExpression");
                assert!(outcome.is_ok() || c.list_indexes()?.iter().any(is_partial), "seed {seed}");
                ignore_rejection(outcome)?;
                ignore_rejection(c.create_index(&index))?;
            }
        }
        for _ in 0..60 {
            let id = generator.choose_id();
            match generator.choose_index(8) {
                0 => ignore_rejection(c.delete(id))?,
                1..4 => ignore_rejection(c.save(generator.generate_document(id)))?,
                _ => {
                    let set = doc! { "$set": { generator.choose_item(&["a", "b"]): generator.generate_value(2) } };
                    ignore_rejection(c.modify(generator.generate_filter(0)).update_one(set))?;
                }
            }
        }
        for _ in 0..40 {
            plans += check_query(&c, &mut generator, seed)?;
        }
    }
    assert!(generator.has_more(), "seed {seed} needs more random bytes");
    let report = db.check()?;
    assert!(report.is_ok(), "seed {seed}: {:?}", report.problems);
    Ok(plans)
}

#[test]
fn every_plan_returns_what_a_scan_returns() {
    const SEEDS: u64 = 15;
    let first = crate::support::get_first_seed();
    let check = |seed| check_seed(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let plans: usize = (first..first + SEEDS).map(check).sum();
    assert!(plans as u64 > 300 * SEEDS, "only {plans} plans were compared");
}
