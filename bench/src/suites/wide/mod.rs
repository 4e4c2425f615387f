//! cladedb alone on many kinds of data, to show any cost that grows faster than its job.
//!
//! The base is a fresh, warm, bushy tree with integer ids and documents of about 100 bytes, read
//! uniformly through the typed API. Each variant changes one of those factors.

mod splay;

use anyhow::{Context, Result};

use super::costs;
use super::tree::instance::Instance;
use crate::datasets::generate;
use crate::datasets::generate::Shape;
use crate::engines::tree::clade::{Clade, Ids, Interface, Variety};
use crate::engines::tree::cli::Cli;
use crate::harness::Session;
use crate::harness::files;
use crate::harness::report::{Unit, number};
use crate::harness::runner::{Candidate, Measurement, Trial};
use crate::workload::model::{Access, Model};
use crate::workload::operations::{Work, Workload};
use splay::Splay;

const COLUMNS: [(&str, Work); 10] = [
    ("get", Work::Get),
    ("children", Work::Children),
    ("subtree", Work::Subtree(10_000)),
    ("ancestors", Work::Ancestors),
    ("is-ancestor", Work::IsAncestor),
    ("lca", Work::Lca),
    ("sum", Work::Sum(1_000_000)),
    ("insert", Work::Insert),
    ("move", Work::Move(10_000)),
    ("mixed", Work::Mixed),
];

/// The operations of a trial on a cold cache: few, because each one warms it.
const COLD_OPERATIONS: usize = 20;

/// The one factor in which a variant differs from the base.
#[derive(Clone, Copy, PartialEq)]
enum Factor {
    None,
    Shape(Shape),
    Ids(Ids),
    LargeDocuments,
    Zipf,
    Moved,
    Cold,
    Queries,
    Cli,
}

const VARIANTS: [(&str, Factor); 10] = [
    ("chain", Factor::Shape(Shape::Chain)),
    ("star", Factor::Shape(Shape::Star)),
    ("object-ids", Factor::Ids(Ids::Objects)),
    ("string-ids", Factor::Ids(Ids::RandomStrings)),
    ("10kb", Factor::LargeDocuments),
    ("zipf", Factor::Zipf),
    ("moved", Factor::Moved),
    ("cold", Factor::Cold),
    ("doc", Factor::Queries),
    ("cli", Factor::Cli),
];

pub fn variant_names() -> impl Iterator<Item = &'static str> {
    ["sizes", "skew"].into_iter().chain(VARIANTS.map(|variant| variant.0))
}

pub fn run(session: &mut Session) -> Result<()> {
    let options = session.options;
    let base = options.sizes[(options.sizes.len() - 1) / 2];
    let mut heading = format!(
        "cladedb alone, with variants at {base} nodes. `load` and `subtree` are for each document.\n\
         {:28}{:>9}",
        "variant", "load"
    );
    for (name, work) in COLUMNS {
        heading += &format!("{name:>12}{}", if work.commits() { "      p99" } else { "" });
    }
    session.report.begin(&heading);
    for &len in options.sizes.iter().filter(|_| options.wants("sizes")) {
        measure(session, &format!("{len}-nodes"), len, Factor::None)?;
    }
    for (name, factor) in VARIANTS.into_iter().filter(|variant| options.wants(variant.0)) {
        measure(session, name, base, factor).context(name)?;
    }
    if options.wants("skew") {
        session
            .report
            .begin("Look-ups by id, beside a splay tree in memory, which writes on every read");
        options.sizes.iter().try_for_each(|&len| skew(session, len))?;
    }
    Ok(())
}

fn measure(session: &mut Session, name: &str, len: usize, factor: Factor) -> Result<()> {
    let (mut shape, mut variety) = (Shape::Bushy, Variety::default());
    match factor {
        Factor::Shape(other) => shape = other,
        Factor::Ids(ids) => variety.ids = ids,
        Factor::LargeDocuments => variety.padding = 10_000,
        Factor::Queries => variety.interface = Interface::Query,
        _ => {}
    }
    let nodes = generate::tree(shape, len);
    let load = |dir: &_| Clade::load(dir, &nodes, variety);
    let (mut instance, time) = Instance::load(session.scratch.path(), &Model::new(&nodes)?, load)?;
    match factor {
        Factor::Zipf => instance.model.access = Access::Zipf,
        Factor::Moved => drop(costs::age(session, &mut instance)?),
        Factor::Cli => {
            let clade = session.options.clade()?;
            instance = instance.reopen(|dir| Cli::start(&clade, dir))?;
        }
        _ => {}
    }
    instance.warm(true)?;

    let mut text = format!("{:>9}", Unit::Nanoseconds.show(time / len as f64));
    let mut fields = vec![("load".to_owned(), number(time / len as f64))];
    let mut slot = Some(instance);
    for (column, work) in COLUMNS {
        let measurement =
            time_column(session, &mut slot, work, factor == Factor::Cold).context(column)?;
        text += &format!("{:>12}", Unit::Nanoseconds.show(measurement.time));
        fields.push((column.to_owned(), number(measurement.time)));
        if let Some([_, p99]) = measurement.commits {
            text += &format!("{:>9}", Unit::Nanoseconds.show(p99));
            fields.push((format!("{column}_p99"), number(p99)));
        }
    }
    slot.context("the database was not reopened")?.verify(true)?;
    if factor == Factor::Cli {
        text += "  (each commit syncs)";
    }
    Ok(session.report.line(name, &text, &fields)?)
}

/// Times one kind of work. When `cold`, each trial begins on files that are not in the page cache.
fn time_column(
    session: &Session,
    slot: &mut Option<Instance>,
    work: Work,
    cold: bool,
) -> Result<Measurement> {
    let workload = Workload::new(work, &slot.as_ref().context("the database is closed")?.model)?;
    let mut run_length = session.options.run_length();
    run_length.share /= 3.0;
    let measurements = run_length.run_benchmark(
        &[Candidate { engine: "cladedb", schema: "tree" }],
        |_, trial| {
            let instance = slot.take().context("the database is closed")?;
            if !cold {
                return slot.insert(instance).trial(&workload, trial);
            }
            let reopened = instance.reopen(|dir| {
                files::evict(dir)?;
                Clade::open(dir, Variety::default())
            })?;
            // A subtree of the pool is warm after its first visit.
            let operations =
                if matches!(work, Work::Subtree(_) | Work::Sum(_)) { 1 } else { COLD_OPERATIONS };
            slot.insert(reopened).run(
                &workload,
                Trial { round: trial.round, ..Trial::WHOLE },
                operations,
                1.0,
            )
        },
    )?;
    Ok(measurements[0])
}

fn skew(session: &mut Session, len: usize) -> Result<()> {
    let (nodes, scratch) = (generate::tree(Shape::Bushy, len), session.scratch.path());
    let model = Model::new(&nodes)?;
    let mut pair = [
        Instance::load(scratch, &model, |dir| Clade::load(dir, &nodes, Variety::default()))?.0,
        Instance::load(scratch, &model, |_| Ok(Box::new(Splay::new(&nodes))))?.0,
    ];
    pair[0].warm(false)?;
    let candidates = ["cladedb", "splay"].map(|engine| Candidate { engine, schema: "get" });
    let (workload, run_length) =
        (Workload::new(Work::Get, &model)?, session.options.run_length().for_reads());
    for (name, access) in [("uniform", Access::Uniform), ("zipf", Access::Zipf)] {
        pair.iter_mut().for_each(|instance| instance.model.access = access);
        let measurements = run_length
            .run_benchmark(&candidates, |side, trial| pair[side].trial(&workload, trial))?;
        let show = |f: &Measurement| {
            format!("{:>9} {:10}", Unit::Nanoseconds.show(f.time), f.candidate.engine)
        };
        let fields = Vec::from_iter(
            measurements.iter().map(|f| (f.candidate.engine.to_owned(), number(f.time))),
        );
        let text: String = measurements.iter().map(show).collect();
        session.report.line(&format!("skew/{len}-{name}"), &text, &fields)?;
    }
    Ok(())
}
