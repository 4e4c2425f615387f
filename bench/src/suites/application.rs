//! The application rows: cladedb and SQLite as an application uses them, on a tree grown by inserts.
//!
//! Every database executes every request, so their contents stay equal and each response can be
//! compared. Requests are generated, and responses are hashed, outside the timed interval.

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::engines::application::{BACKENDS, Backend};
use crate::harness::report::Unit;
use crate::harness::runner::{Candidate, Measurement, Sample, timed};
use crate::harness::{Session, files};
use crate::workload::application::{Request, RequestGenerator, RequestKind};

const NODES_PER_BATCH: usize = 100;
/// The batches that one database executes before the next one does, while the tree grows.
const BATCHES_PER_ROUND: usize = 200;

/// A row's name, and the least ratio of SQLite's measurement to cladedb's.
type RowTarget = (&'static str, f64);

const INSERT_BATCH: RowTarget = ("app/insert-batch", 4.0);
const WORST_LATENCY: RowTarget = ("app/worst-latency", 2.0);
const DISK: RowTarget = ("app/disk", 1.0);

/// The rows that repeat one kind of request, with the request count of a round. Reads come first.
const REQUEST_ROWS: [(RowTarget, RequestKind, usize); 13] = [
    (("app/get", 3.0), RequestKind::Get, 30_000),
    (("app/children", 3.0), RequestKind::Children, 10_000),
    (("app/subtree-100", 8.0), RequestKind::Subtree(100), 600),
    (("app/subtree-10k", 10.0), RequestKind::Subtree(10_000), 8),
    (("app/ancestors", 6.0), RequestKind::Ancestors, 6000),
    (("app/find-by-name", 2.0), RequestKind::FindByName, 30_000),
    (("app/sorted-page", 3.0), RequestKind::SortedPage, 5000),
    (("app/items-under", 6.0), RequestKind::CommentsUnder(100), 400),
    (("app/filter", 4.0), RequestKind::Filter, 5),
    (("app/group", 8.0), RequestKind::Group, 2),
    (("app/update", 4.0), RequestKind::Update, 30_000),
    (("app/insert", 6.0), RequestKind::Insert, 15_000),
    (("app/move", 2.5), RequestKind::Move, 15_000),
];

pub fn row_names() -> impl Iterator<Item = &'static str> {
    let request_rows = REQUEST_ROWS.iter().map(|row| row.0);
    [INSERT_BATCH, WORST_LATENCY].into_iter().chain(request_rows).chain([DISK]).map(|row| row.0)
}

/// One open database.
struct BackendInstance {
    candidate: Candidate,
    backend: Box<dyn Backend>,
    directory: TempDir,
}

impl BackendInstance {
    /// Writes a checkpoint and syncs the files, and returns the nanoseconds that took.
    fn time_flush(&self) -> Result<f64> {
        let flush = || {
            self.backend.write_checkpoint()?;
            Ok(files::sync(self.directory.path())?)
        };
        Ok(timed(flush)?.1)
    }

    /// The mean of `latencies`. For writes it includes a flush, which this performs.
    fn finish_sample(&self, latencies: Vec<f64>, is_write: bool) -> Result<Sample> {
        let flush_time = if is_write { self.time_flush()? } else { 0.0 };
        let time = (latencies.iter().sum::<f64>() + flush_time) / latencies.len() as f64;
        Ok(Sample { time, commits: if is_write { latencies } else { Vec::new() } })
    }
}

/// Runs the selected rows. The tree is grown whichever they are.
pub fn run(session: &mut Session) -> Result<()> {
    let options = session.options;
    let mut instances = Vec::new();
    for (candidate, create_backend) in BACKENDS {
        if options.wants_engine(candidate.engine) {
            let directory = TempDir::new_in(session.scratch.path())?;
            let backend = create_backend(directory.path())?;
            instances.push(BackendInstance { candidate, backend, directory });
        }
    }
    if instances.is_empty() {
        return Ok(());
    }
    let title = format!("An application, on {} nodes and as many comments", options.app_nodes);
    session.report.begin_comparisons(&title, &["sqlite"]);
    let mut generator = RequestGenerator::with_seed(1);
    grow_tree(session, &instances, &mut generator).context(INSERT_BATCH.0)?;
    for (row, kind, request_count) in REQUEST_ROWS {
        if options.wants(row.0) {
            let note = describe_subtree_size(&generator, kind);
            let measurements =
                measure_row(session, &instances, &mut generator, kind, request_count);
            print_row(session, row, Unit::Nanoseconds, &measurements.context(row.0)?, &note)?;
        }
    }
    if instances.len() > 1 {
        execute_round(&instances, &generator.generate_full_reads(), 0, |_, _| Ok(()))
            .context("comparing all nodes and comments after the writes")?;
    }
    let mut sizes = Vec::new();
    for BackendInstance { candidate, backend, directory } in instances {
        backend.close_database()?;
        let byte_count = files::size(directory.path())? as f64;
        sizes.push(Measurement::new(candidate, &[byte_count.into()], true));
    }
    print_row(session, DISK, Unit::Bytes, &sizes, "")
}

/// Executes `requests` on each instance, and checks that all give the same responses.
/// `record_latencies` gets an instance's index and its nanoseconds for each request, before the
/// next instance starts. The first instance rotates with `round`.
fn execute_round(
    instances: &[BackendInstance],
    requests: &[Request],
    round: usize,
    mut record_latencies: impl FnMut(usize, Vec<f64>) -> Result<()>,
) -> Result<()> {
    let mut expected_checksums = Vec::with_capacity(requests.len());
    let first_candidate = instances[round % instances.len()].candidate;
    for index in (round..round + instances.len()).map(|index| index % instances.len()) {
        let BackendInstance { candidate, backend, .. } = &instances[index];
        let mut latencies = Vec::with_capacity(requests.len());
        for (request_index, request) in requests.iter().enumerate() {
            let (response, latency) = timed(|| backend.execute_request(request))
                .with_context(|| candidate.to_string())?;
            latencies.push(latency);
            if instances.len() == 1 {
                std::hint::black_box(response);
            } else if let Some(&expected) = expected_checksums.get(request_index) {
                ensure!(
                    response.compute_checksum() == expected,
                    "response mismatch between {candidate} and {first_candidate} at request {request_index} of round {round}"
                );
            } else {
                expected_checksums.push(response.compute_checksum());
            }
        }
        record_latencies(index, latencies)?;
    }
    Ok(())
}

/// Inserts the nodes and comments, and prints the two rows that measure it.
fn grow_tree(
    session: &mut Session,
    instances: &[BackendInstance],
    generator: &mut RequestGenerator,
) -> Result<()> {
    let node_count = session.options.app_nodes;
    let batch_starts = Vec::from_iter((0..node_count).step_by(NODES_PER_BATCH));
    let mut latencies = vec![Vec::new(); instances.len()];
    for (round, starts) in batch_starts.chunks(BATCHES_PER_ROUND).enumerate() {
        let lengths = starts.iter().map(|start| NODES_PER_BATCH.min(node_count - start));
        let requests = Vec::from_iter(lengths.map(|length| generator.generate_batch(length)));
        execute_round(instances, &requests, round, |index, round_latencies| {
            latencies[index].extend(round_latencies);
            Ok(())
        })?;
    }
    let (mut means, mut maxima) = (Vec::new(), Vec::new());
    for (instance, latencies) in instances.iter().zip(latencies) {
        let maximum = latencies.iter().copied().fold(0.0, f64::max);
        maxima.push(Measurement::new(instance.candidate, &[maximum.into()], true));
        let sample = instance.finish_sample(latencies, true)?;
        means.push(Measurement::new(instance.candidate, &[sample], true));
    }
    print_row(session, INSERT_BATCH, Unit::Nanoseconds, &means, "")?;
    print_row(session, WORST_LATENCY, Unit::Nanoseconds, &maxima, "")
}

/// The median round of each instance. Reads begin with a warm-up round, which is discarded.
fn measure_row(
    session: &Session,
    instances: &[BackendInstance],
    generator: &mut RequestGenerator,
    kind: RequestKind,
    request_count: usize,
) -> Result<Vec<Measurement>> {
    let run_length = session.options.run_length();
    let request_count = (request_count as f64 * run_length.share).ceil() as usize;
    let rounds =
        if kind.is_write() { 1..=run_length.rounds } else { 0..=run_length.for_reads().rounds };
    let mut samples = Vec::from_iter(instances.iter().map(|_| Vec::new()));
    for round in rounds {
        let requests = generator.generate_requests(kind, request_count);
        execute_round(instances, &requests, round, |index, latencies| {
            if round > 0 {
                samples[index].push(instances[index].finish_sample(latencies, kind.is_write())?);
            }
            Ok(())
        })?;
    }
    let results = instances.iter().zip(&samples);
    Ok(results
        .map(|(instance, samples)| Measurement::new(instance.candidate, samples, true))
        .collect())
}

/// A note for a row whose tree has no subtree near the size in its name, or else an empty string.
fn describe_subtree_size(generator: &RequestGenerator, kind: RequestKind) -> String {
    if let RequestKind::Subtree(target_size) | RequestKind::CommentsUnder(target_size) = kind
        && let Some(&(_, size)) = generator.find_subtrees(target_size).first()
        && size.abs_diff(target_size) > target_size / 4
    {
        return format!("on {size} nodes, the nearest size that this tree has");
    }
    String::new()
}

/// Prints the row if it is selected.
fn print_row(
    session: &mut Session,
    (name, target): RowTarget,
    unit: Unit,
    measurements: &[Measurement],
    note: &str,
) -> Result<()> {
    if session.options.wants(name) {
        session.report.print_comparison_in(
            unit,
            name,
            measurements,
            &[("sqlite", target)],
            note,
        )?;
    }
    Ok(())
}
