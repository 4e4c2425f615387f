//! Text search against FTS5, on WordNet's glosses and on a generated corpus ten times as large.

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::datasets::corpus::Corpus;
use crate::datasets::text::{QueryKind, TextRequest, generate_larger_corpus, generate_requests};
use crate::engines::text::TextEngine;
use crate::engines::text::clade::CladeText;
use crate::engines::text::fts5::Fts5Text;
use crate::harness::Session;
use crate::harness::report::Unit;
use crate::harness::runner::{Measurement, Sample, warmed};
use crate::suites::features::WORDNET_SENSES;

const BUILD_ROW: &str = "text-build";
const SIZE_ROW: &str = "text-size";
/// Each row with its target.
const QUERY_ROWS: [(&str, QueryKind, f64); 6] = [
    ("text-count", QueryKind::Count, 2.0),
    ("text-term", QueryKind::Term, 2.0),
    ("text-and", QueryKind::And, 2.0),
    ("text-phrase", QueryKind::Phrase, 2.0),
    ("text-top-10", QueryKind::Top10, 2.0),
    ("text-subtree", QueryKind::Subtree, 5.0),
];
const REQUEST_COUNT: usize = 60;

pub fn list_row_names() -> impl Iterator<Item = &'static str> {
    [BUILD_ROW, SIZE_ROW].into_iter().chain(QUERY_ROWS.map(|row| row.0))
}

pub fn run(session: &mut Session) -> Result<()> {
    let glosses = match &session.options.wordnet {
        Some(path) => Corpus::read_wordnet(path)?,
        None => Corpus::generate_wordnet(session.options.nodes.min(WORDNET_SENSES))?,
    };
    run_corpus(session, &glosses, session.options.run_length().rounds)?;
    run_corpus(session, &generate_larger_corpus(&glosses, 10)?, 1)
}

fn run_corpus(session: &mut Session, corpus: &Corpus, build_count: usize) -> Result<()> {
    let title = format!("Text search, on {} documents of {}", corpus.records.len(), corpus.name);
    session.report.begin_comparisons(&title, &["sqlite"]);
    let directories = [TempDir::new_in(&session.scratch)?, TempDir::new_in(&session.scratch)?];
    // cladedb is loaded even if `--engines` omits it, because it identifies the stop words.
    let mut cladedb = CladeText::load(directories[0].path(), corpus)?;
    let mut peers: Vec<Box<dyn TextEngine>> = Vec::new();
    if session.options.wants_engine("sqlite") {
        peers.push(Box::new(Fts5Text::load(directories[1].path(), corpus)?));
    }
    #[cfg(feature = "tantivy")]
    if session.options.wants_engine("tantivy") {
        peers.push(Box::new(crate::engines::text::tantivy::TantivyText::new(corpus)));
    }

    let mut results = vec![measure_build(&mut cladedb, build_count)?];
    for peer in &mut peers {
        results.push(measure_build(&mut **peer, build_count)?);
    }
    let (times, sizes): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    for (row, unit, measurements, target) in
        [(BUILD_ROW, Unit::Nanoseconds, times, 2.0), (SIZE_ROW, Unit::Bytes, sizes, 1.0)]
    {
        if session.options.wants(row) {
            let name = format!("{row}/{}", corpus.name);
            session.report.print_comparison_in(
                unit,
                &name,
                &measurements,
                &[("sqlite", target)],
                "",
            )?;
        }
    }

    let mut engines: Vec<&dyn TextEngine> = vec![&cladedb];
    engines.extend(peers.iter().map(|peer| &**peer));
    for (row, kind, target) in QUERY_ROWS.into_iter().filter(|row| session.options.wants(row.0)) {
        let requests = select_requests(&cladedb, corpus, kind)?;
        let (measurements, note) =
            measure_requests(session, &engines, kind, &requests).context(row)?;
        let name = format!("{row}/{}", corpus.name);
        session.report.print_comparison(&name, &measurements, &[("sqlite", target)], &note)?;
    }
    Ok(())
}

/// Returns the median time of `build_count` builds, and the size of the index.
fn measure_build(
    engine: &mut dyn TextEngine,
    build_count: usize,
) -> Result<(Measurement, Measurement)> {
    let candidate = engine.list_candidates(QueryKind::Term)[0];
    let times = (0..build_count).map(|_| engine.rebuild_index().map(Sample::from));
    let time = Measurement::new(candidate, &times.collect::<Result<Vec<_>>>()?, true);
    Ok((time, Measurement::new(candidate, &[(engine.finish_index()? as f64).into()], true)))
}

/// Omits the requests with a stop word, or with a word that is in over 5% of the documents.
fn select_requests<'c>(
    cladedb: &CladeText,
    corpus: &'c Corpus,
    kind: QueryKind,
) -> Result<Vec<TextRequest<'c>>> {
    let accepted_counts = 1..=(corpus.records.len() as u64 / 20).max(10);
    let (mut generated, mut requests) = (generate_requests(corpus, kind), Vec::new());
    while requests.len() < REQUEST_COUNT
        && let Some(request) = generated.next()
    {
        let [first, second] = request.words.map(|word| cladedb.count_documents(word));
        if accepted_counts.contains(&first?) && accepted_counts.contains(&second?) {
            requests.push(request);
        }
    }
    Ok(requests)
}

/// Times the requests on which all engines agree. They can differ because their stemmers do, and
/// because the peers stem phrases. Every trial runs whole passes over those requests.
fn measure_requests(
    session: &Session,
    engines: &[&dyn TextEngine],
    kind: QueryKind,
    requests: &[TextRequest],
) -> Result<(Vec<Measurement>, String)> {
    let (engines, candidates): (Vec<_>, Vec<_>) = engines
        .iter()
        .flat_map(|engine| engine.list_candidates(kind).into_iter().map(move |it| (*engine, it)))
        .unzip();
    let all_requests = Vec::from_iter(requests);
    let answers = engines
        .iter()
        .zip(&candidates)
        .map(|(engine, it)| engine.answer_requests(it.schema, &all_requests));
    let answers = answers.collect::<Result<Vec<_>>>()?;
    let (agreed, expected): (Vec<_>, Vec<_>) = (0..requests.len())
        .filter(|index| answers.iter().all(|it| it[*index] == answers[0][*index]))
        .map(|index| (&requests[index], answers[0][index]))
        .unzip();
    let note = format!(
        "{} of {} queries have the same answer in every engine",
        agreed.len(),
        requests.len()
    );
    ensure!(agreed.len() * 3 > requests.len(), "only {note}");
    let measurements =
        session.options.run_length().run_benchmark(&candidates, |index, trial| {
            warmed(trial, || {
                let (mut timer, mut request_count) = (trial.start_timer(100, 0.03), 0);
                while let Some(passes) = timer.next_batch() {
                    for _ in passes {
                        let answers = timer.time(|| {
                            engines[index].answer_requests(candidates[index].schema, &agreed)
                        })?;
                        ensure!(answers == expected, "an answer changed between runs");
                        request_count += agreed.len() as u64;
                    }
                }
                Ok(timer.per(request_count))
            })
        })?;
    Ok((measurements, note))
}
