//! The parsed definition of a text index, and the traversal of a document's indexed strings.

use bson::Bson;

use super::analyzer::{LANGUAGES, TextAnalyzer, find_language};
use crate::{Definition, DocRef, MAX_NESTING, Path, Result, Value, ValueRef};

/// The key field that selects every string of a document.
const WILDCARD: &str = "$**";
const MAX_WEIGHT: i64 = 99_999;
const MAX_FIELDS: usize = 256;

pub(super) struct TextDefinition {
    /// Each named field with its weight.
    fields: Vec<(Path, u32)>,
    /// The weight of the other strings, if they are indexed.
    wildcard_weight: Option<u32>,
    pub analyzer: TextAnalyzer,
}

impl TextDefinition {
    pub fn parse(definition: &Definition<'_>) -> Result<Self> {
        definition.allow_options(&[
            "weights",
            "default_language",
            "synonyms",
            "stopWords",
            "language_override",
            "textIndexVersion",
        ])?;
        let (mut fields, mut wildcard_weight) = (Vec::new(), None);
        for (name, weight) in parse_weights(definition)? {
            match name {
                WILDCARD => wildcard_weight = Some(weight),
                _ => fields.push((Path::parse(name)?, weight)),
            }
        }
        Ok(Self { fields, wildcard_weight, analyzer: parse_analyzer(definition)? })
    }

    /// Visits each indexed string of `document` with its weight.
    #[inline]
    pub fn for_each_string<'d>(&self, document: DocRef<'d>, mut visit: impl FnMut(&'d str, u32)) {
        if self.wildcard_weight.is_some() {
            let mut path = Vec::new();
            for (name, value) in document {
                path.clear();
                path.push(name);
                self.visit_all_strings(value, &mut path, 1, &mut visit);
            }
            return;
        }
        for (path, weight) in &self.fields {
            path.for_each(document, |found| {
                if let Some(text) = found.value().and_then(ValueRef::as_str) {
                    visit(text, *weight);
                }
            });
        }
    }

    /// Visits each token of `document` with its position and weight. One position is skipped
    /// between strings, so that no phrase spans two.
    #[inline]
    pub fn for_each_token(&self, document: DocRef<'_>, mut visit: impl FnMut(&str, u32, u32)) {
        let mut position = 0_u32;
        self.for_each_string(document, |text, weight| {
            self.analyzer.for_each_token(text, |token| {
                visit(token, position, weight);
                position = position.saturating_add(1);
            });
            position = position.saturating_add(1);
        });
    }

    fn visit_all_strings<'d>(
        &self,
        value: ValueRef<'d>,
        path: &mut Vec<&'d [u8]>,
        depth: usize,
        visit: &mut dyn FnMut(&'d str, u32),
    ) {
        if let Some(text) = value.as_str() {
            let field = self.fields.iter().find(|it| it.0.parts().eq(path.iter().copied()));
            visit(text, field.map(|it| it.1).or(self.wildcard_weight).unwrap_or(1));
        } else if depth <= MAX_NESTING {
            for element in value.as_array().into_iter().flatten() {
                self.visit_all_strings(element, path, depth + 1, visit);
            }
            for (name, field) in value.as_document().into_iter().flatten() {
                path.push(name);
                self.visit_all_strings(field, path, depth + 1, visit);
                path.pop();
            }
        }
    }
}

/// Returns the fields of `key` and of `weights`.
fn parse_weights<'a>(definition: &Definition<'a>) -> Result<Vec<(&'a str, u32)>> {
    let (document, mut weights) = (definition.document(), Vec::new());
    for (name, kind) in document.get_document("key")? {
        match (name.as_str(), kind.as_str()) {
            // MongoDB lists a text index with this key, and its fields in `weights`.
            ("_fts" | "_ftsx", _) => {}
            (name, Some("text")) => weights.push((name, 1)),
            _ => return Err(definition.invalid(format!("{name} must be \"text\", not {kind}"))),
        }
    }
    let overrides = document
        .get("weights")
        .map(|it| it.as_document().ok_or_else(|| definition.invalid("weights must be a document")));
    for (name, value) in overrides.transpose()?.into_iter().flatten().take(MAX_FIELDS + 1) {
        let Some(weight @ 1..=MAX_WEIGHT) = Value::from_bson(value)?.as_ref().as_whole() else {
            return Err(definition.invalid(format!(
                "the weight of {name} must be a whole number from 1 to {MAX_WEIGHT}, not {value}"
            )));
        };
        weights.retain(|(known, _)| known != name);
        weights.push((name, weight as u32));
    }
    if !(1..=MAX_FIELDS).contains(&weights.len()) {
        return Err(definition.invalid(format!("a text index has 1 to {MAX_FIELDS} fields")));
    }
    Ok(weights)
}

fn parse_analyzer(definition: &Definition<'_>) -> Result<TextAnalyzer> {
    let options = definition.document();
    if options.get("language_override").is_some_and(|it| it.as_str() != Some("language")) {
        return Err(
            definition.invalid("language_override is not supported: an index has one language")
        );
    }
    let language = options.get("default_language").map_or(Some("english"), Bson::as_str);
    let (language, algorithm) = language.and_then(find_language).ok_or_else(|| {
        let names: Vec<_> = LANGUAGES.iter().map(|language| language.0).collect();
        definition.invalid(format!("default_language must be one of {}", names.join(", ")))
    })?;
    let mut analyzer = TextAnalyzer::new(language, algorithm);
    if let Some(words) = options.get("stopWords") {
        analyzer.stop_words =
            parse_tokens(definition, &analyzer, "stopWords", words)?.into_iter().collect();
    }
    let groups = options.get("synonyms").map(|it| {
        it.as_array().ok_or_else(|| definition.invalid("synonyms must be an array of arrays"))
    });
    for group in groups.transpose()?.into_iter().flatten() {
        let tokens = parse_tokens(definition, &analyzer, "each group of synonyms", group)?;
        let stems: Vec<_> =
            tokens.iter().map(|token| analyzer.compute_stem(token).into_owned()).collect();
        for (token, stem) in tokens.iter().zip(&stems) {
            if analyzer.stop_words.contains(token) {
                return Err(definition.invalid(format!("the synonym {token:?} is a stop word")));
            }
            if analyzer.synonyms.contains_key(stem) {
                return Err(definition.invalid(format!("the synonym {token:?} is in two groups")));
            }
        }
        analyzer.synonyms.extend(stems.iter().map(|stem| (stem.clone(), stems[0].clone())));
    }
    Ok(analyzer)
}

/// Parses an array of strings that are one token each.
fn parse_tokens(
    definition: &Definition<'_>,
    analyzer: &TextAnalyzer,
    subject: &str,
    words: &Bson,
) -> Result<Vec<String>> {
    let make_error = |found: &Bson| {
        definition.invalid(format!("{subject} must be an array of single words, but has {found}"))
    };
    let mut tokens = Vec::new();
    for (index, word) in words.as_array().ok_or_else(|| make_error(words))?.iter().enumerate() {
        analyzer.for_each_token(word.as_str().unwrap_or(""), |token| tokens.push(token.to_owned()));
        if tokens.len() != index + 1 {
            return Err(make_error(word));
        }
    }
    Ok(tokens)
}
