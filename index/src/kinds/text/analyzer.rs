//! Splits text into tokens, and maps a token to its word and its term.
//!
//! ASCII punctuation always ends a token, except `_` and, in English, an inner apostrophe. Other
//! text is split at Unicode word boundaries. Documents and queries go through the same functions.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use super::stop_words::ENGLISH_STOP_WORDS;

/// A longer token is truncated.
const MAX_TOKEN_BYTES: usize = 255;

/// The name, the ISO 639-1 code and the stemmer of each language.
pub(super) const LANGUAGES: &[(&str, &str, Option<Algorithm>)] = &[
    ("none", "none", None),
    ("arabic", "ar", Some(Algorithm::Arabic)),
    ("danish", "da", Some(Algorithm::Danish)),
    ("dutch", "nl", Some(Algorithm::Dutch)),
    ("english", "en", Some(Algorithm::English)),
    ("finnish", "fi", Some(Algorithm::Finnish)),
    ("french", "fr", Some(Algorithm::French)),
    ("german", "de", Some(Algorithm::German)),
    ("greek", "el", Some(Algorithm::Greek)),
    ("hungarian", "hu", Some(Algorithm::Hungarian)),
    ("italian", "it", Some(Algorithm::Italian)),
    ("norwegian", "nb", Some(Algorithm::Norwegian)),
    ("portuguese", "pt", Some(Algorithm::Portuguese)),
    ("romanian", "ro", Some(Algorithm::Romanian)),
    ("russian", "ru", Some(Algorithm::Russian)),
    ("spanish", "es", Some(Algorithm::Spanish)),
    ("swedish", "sv", Some(Algorithm::Swedish)),
    ("tamil", "ta", Some(Algorithm::Tamil)),
    ("turkish", "tr", Some(Algorithm::Turkish)),
];

/// Returns the canonical name and the stemmer of the language with this name or code.
pub(super) fn find_language(name: &str) -> Option<(&'static str, Option<Algorithm>)> {
    let name = name.to_ascii_lowercase();
    let language = LANGUAGES.iter().find(|(known, code, _)| *known == name || *code == name)?;
    Some((language.0, language.2))
}

pub(super) struct TextAnalyzer {
    pub language: &'static str,
    stemmer: Option<Stemmer>,
    keeps_apostrophes: bool,
    pub stop_words: HashSet<String>,
    /// From a stem to the stem that represents its synonyms.
    pub synonyms: HashMap<String, String>,
}

impl TextAnalyzer {
    pub fn new(language: &'static str, algorithm: Option<Algorithm>) -> Self {
        let is_english = language == "english";
        let stop_words = if is_english { ENGLISH_STOP_WORDS } else { "" };
        Self {
            language,
            stemmer: algorithm.map(Stemmer::create),
            keeps_apostrophes: is_english,
            stop_words: stop_words.split_whitespace().map(Into::into).collect(),
            synonyms: HashMap::default(),
        }
    }

    /// Visits each token of `text`, in lower case and in Unicode normalization form KC.
    #[inline]
    pub fn for_each_token(&self, text: &str, mut visit: impl FnMut(&str)) {
        let (bytes, mut lowercase) = (text.as_bytes(), String::new());
        let mut end = 0;
        while end < bytes.len() {
            let (start, mut classes) = (end, 0);
            while let Some(class @ 1..) = bytes.get(end).map(|byte| BYTE_CLASSES[*byte as usize]) {
                classes |= class;
                end += 1;
            }
            let run = &text[start..end];
            end += 1;
            match classes {
                0 => {}
                PLAIN => visit(truncate_token(run)),
                _ if classes & (APOSTROPHE | NON_ASCII) == 0 => {
                    lowercase.clear();
                    lowercase.push_str(run);
                    lowercase.make_ascii_lowercase();
                    visit(truncate_token(&lowercase));
                }
                _ => self.split_at_word_boundaries(run, &mut visit),
            }
        }
    }

    #[inline(never)]
    fn split_at_word_boundaries(&self, run: &str, visit: &mut dyn FnMut(&str)) {
        let normalized = if run.is_ascii() {
            run.to_ascii_lowercase()
        } else {
            run.nfkc().collect::<String>().to_lowercase().replace('\u{2019}', "'")
        };
        // Normalization can produce ASCII punctuation, as from a full-width comma.
        let is_delimiter = |character: char| match character {
            '\'' => !self.keeps_apostrophes,
            _ => character.is_ascii() && BYTE_CLASSES[character as usize] == 0,
        };
        let tokens = normalized.split(is_delimiter).flat_map(str::unicode_words);
        tokens.for_each(|token| visit(truncate_token(token)));
    }

    /// Returns the term of `token`, or `None` if it is a stop word.
    pub fn find_term<'t>(&'t self, token: &'t str) -> Option<Cow<'t, str>> {
        if self.stop_words.contains(token) {
            return None;
        }
        let stem = self.compute_stem(token);
        Some(self.synonyms.get(&*stem).map_or(stem, Cow::from))
    }

    /// Stems before it removes diacritics, because the stemmers' rules depend on them.
    pub fn compute_stem<'t>(&self, token: &'t str) -> Cow<'t, str> {
        let stem = self.stemmer.as_ref().map_or(token.into(), |stemmer| stemmer.stem(token));
        if stem.is_ascii() { stem } else { remove_diacritics(&stem).into_owned().into() }
    }
}

/// Returns the word of `token`.
pub(super) fn remove_diacritics(token: &str) -> Cow<'_, str> {
    if token.is_ascii() {
        return token.into();
    }
    // Marks outside this block, such as Indic vowel signs, distinguish words.
    let is_kept = |character: &char| !('\u{300}'..='\u{36f}').contains(character);
    let letters = token.nfd().filter(is_kept).nfc();
    letters.map(|letter| if letter == 'ς' { 'σ' } else { letter }).collect()
}

#[inline]
fn truncate_token(token: &str) -> &str {
    &token[..token.floor_char_boundary(MAX_TOKEN_BYTES)]
}

const PLAIN: u8 = 1;
const UPPERCASE: u8 = 2;
const APOSTROPHE: u8 = 4;
const NON_ASCII: u8 = 8;

/// The class of each byte, or 0 for a delimiter.
static BYTE_CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'a'..=b'z' | b'0'..=b'9' | b'_' => PLAIN,
            b'A'..=b'Z' => UPPERCASE,
            b'\'' => APOSTROPHE,
            0x80.. => NON_ASCII,
            _ => 0,
        };
        byte += 1;
    }
    classes
};
