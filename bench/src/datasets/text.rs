//! The larger corpus of the text rows, and their queries.

use anyhow::Result;
use fastrand::Rng;

use super::corpus::Corpus;
use super::generate;

/// The node count near which the subtrees of [`QueryKind::Subtree`] lie.
const SUBTREE_SIZE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueryKind {
    /// Counts the documents that have the first word.
    Count,
    /// Lists them.
    Term,
    /// Lists the documents that have both words.
    And,
    /// Lists the documents in which the words are adjacent.
    Phrase,
    /// Reads the ten best documents that have either word. The answer is only their number,
    /// because each engine has its own variant of BM25.
    Top10,
    /// Lists the documents under `root` that have the first word.
    Subtree,
}

#[derive(Debug)]
pub struct TextRequest<'c> {
    pub kind: QueryKind,
    pub words: [&'c str; 2],
    /// A position in the corpus.
    pub root: usize,
}

/// Generates `factor` times as many documents as `base` has. Each text has three runs of four words
/// from `base`, so that its frequencies carry over, and one word of a larger vocabulary.
pub fn generate_larger_corpus(base: &Corpus, factor: usize) -> Result<Corpus> {
    let words = Vec::from_iter(base.records.iter().flat_map(|record| record.text.split(' ')));
    let (mut corpus, rng) =
        (Corpus::generate_wordnet(base.records.len() * factor)?, &mut Rng::with_seed(5));
    corpus.name = "generated";
    for record in &mut corpus.records {
        record.text = generate::word(rng);
        for _ in 0..3 {
            record.text.extend(
                words[rng.usize(..words.len())..].iter().take(4).flat_map(|word| [" ", word]),
            );
        }
    }
    Ok(corpus)
}

/// Draws words from the documents, so a word is requested in proportion to its frequency. The two
/// words of a request come from one document.
pub fn generate_requests(
    corpus: &Corpus,
    kind: QueryKind,
) -> impl Iterator<Item = TextRequest<'_>> {
    const MAX_ATTEMPTS: usize = 20_000;
    let roots = corpus.tops(SUBTREE_SIZE.min(corpus.records.len() / 10));
    let mut rng = Rng::with_seed(6);
    (0..MAX_ATTEMPTS).filter_map(move |_| {
        let root = *rng.choice(&roots)?;
        let positions =
            if kind == QueryKind::Subtree { corpus.subtree(root) } else { 0..corpus.records.len() };
        let tokens = Vec::from_iter(corpus.records[rng.usize(positions)].text.split(' '));
        let first = rng.usize(..tokens.len());
        let second = if kind == QueryKind::Phrase { first + 1 } else { rng.usize(..tokens.len()) };
        let words = [tokens[first], tokens.get(second)?];
        let is_plain = |word: &&str| word.bytes().all(|byte| byte.is_ascii_lowercase());
        (words[0] != words[1] && words.iter().all(is_plain)).then_some(TextRequest {
            kind,
            words,
            root,
        })
    })
}
