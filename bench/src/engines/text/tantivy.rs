//! tantivy, in memory, with one indexing thread and `size` in a column. It has no hierarchy.

use anyhow::{Context, Result};
use tantivy::collector::{Count, TopDocs};
use tantivy::query::{EnableScoring, QueryParser};
use tantivy::schema::{FAST, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, IndexWriter, Searcher, doc};

use super::TextEngine;
use crate::datasets::checksum::{ONE, hit};
use crate::datasets::corpus::Corpus;
use crate::datasets::text::{QueryKind, TextRequest};
use crate::harness::runner::{Candidate, timed};

const MEMORY_BUDGET: usize = 256 << 20;

pub struct TantivyText<'c> {
    corpus: &'c Corpus,
    index: Option<(Searcher, QueryParser)>,
}

impl<'c> TantivyText<'c> {
    pub fn new(corpus: &'c Corpus) -> Self {
        Self { corpus, index: None }
    }

    fn build_index(&self) -> Result<(Searcher, QueryParser)> {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("en_stem")
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let mut schema = Schema::builder();
        let text =
            schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
        let size = schema.add_u64_field("size", FAST);
        let index = Index::create_in_ram(schema.build());
        let mut writer: IndexWriter = index.writer_with_num_threads(1, MEMORY_BUDGET)?;
        for record in &self.corpus.records {
            writer
                .add_document(doc!(text => record.text.as_str(), size => u64::from(record.size)))?;
        }
        writer.commit()?;
        writer.wait_merging_threads()?;
        Ok((index.reader()?.searcher(), QueryParser::for_index(&index, vec![text])))
    }

    fn get_index(&self) -> Result<&(Searcher, QueryParser)> {
        self.index.as_ref().context("the index is not built")
    }
}

impl TextEngine for TantivyText<'_> {
    fn list_candidates(&self, kind: QueryKind) -> Vec<Candidate> {
        Vec::from_iter(
            (kind != QueryKind::Subtree)
                .then_some(Candidate { engine: "tantivy", schema: "memory" }),
        )
    }

    fn rebuild_index(&mut self) -> Result<f64> {
        let (index, nanoseconds) = timed(|| self.build_index())?;
        self.index = Some(index);
        Ok(nanoseconds)
    }

    fn finish_index(&mut self) -> Result<u64> {
        Ok(self.get_index()?.0.space_usage()?.total().get_bytes())
    }

    fn answer_requests(&self, _schema: &str, requests: &[&TextRequest]) -> Result<Vec<u64>> {
        let (searcher, parser) = self.get_index()?;
        let segments = searcher.segment_readers();
        let columns = segments.iter().map(|segment| segment.fast_fields().u64("size"));
        let columns = columns.collect::<tantivy::Result<Vec<_>>>()?;
        let read_hit = |segment: usize, document| {
            columns[segment].first(document).map_or(0, |size| hit(size as u32))
        };
        let answer_request = |request: &&TextRequest| -> Result<u64> {
            let [first, second] = request.words;
            let query = parser.parse_query(&match request.kind {
                QueryKind::And => format!("+{first} +{second}"),
                QueryKind::Phrase => format!("\"{first} {second}\""),
                QueryKind::Top10 => format!("{first} {second}"),
                QueryKind::Count | QueryKind::Term | QueryKind::Subtree => first.to_owned(),
            })?;
            if request.kind == QueryKind::Count {
                return Ok(searcher.search(&query, &Count)? as u64);
            }
            if request.kind == QueryKind::Top10 {
                let best = searcher.search(&query, &TopDocs::with_limit(10).order_by_score())?;
                let hits = best.iter().map(|(_, it)| read_hit(it.segment_ord as usize, it.doc_id));
                return Ok(hits.sum::<u64>() / ONE);
            }
            let (weight, mut answer) =
                (query.weight(EnableScoring::disabled_from_searcher(searcher))?, 0);
            for (segment, reader) in segments.iter().enumerate() {
                weight.for_each_no_score(reader, &mut |documents| {
                    answer += documents.iter().map(|it| read_hit(segment, *it)).sum::<u64>();
                })?;
            }
            Ok(answer)
        };
        requests.iter().map(answer_request).collect()
    }
}
