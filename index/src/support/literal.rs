//! The text that a regular expression begins with. Whatever is not plainly understood yields
//! nothing, and the query then runs without bounds.

/// Text that every match starts with.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Literal {
    pub text: String,
    /// Whether the match is at the start of the string.
    pub is_anchored: bool,
    /// Whether finding the text is all that the pattern asks.
    pub is_whole: bool,
}

impl Literal {
    pub fn of(pattern: &str, options: &str) -> Option<Self> {
        if options.contains(|option| !"msu".contains(option)) || !is_one_sequence(pattern) {
            return None;
        }
        let (mut rest, anchor) = match (pattern.strip_prefix('^'), pattern.strip_prefix("\\A")) {
            (Some(rest), _) => (rest, Some(!options.contains('m'))),
            (_, Some(rest)) => (rest, Some(true)),
            _ => (pattern, None),
        };
        let mut text = String::new();
        while let Some((character, after)) = split_plain(rest) {
            if after.starts_with(['*', '+', '?', '{']) {
                break;
            }
            text.push(character);
            rest = after;
        }
        // With nothing before it, a quantifier would apply to the anchor.
        if rest.starts_with(['*', '+', '?', '{']) {
            return None;
        }
        let is_whole = matches!(rest, "" | ".*") && anchor != Some(false);
        Some(Self { text, is_anchored: anchor == Some(true), is_whole })
    }
}

/// The first character, if it stands for itself.
fn split_plain(pattern: &str) -> Option<(char, &str)> {
    let mut characters = pattern.chars();
    let character = match characters.next()? {
        '\\' => characters.next().filter(|&it| it.is_ascii_punctuation() || it == ' ')?,
        special if "^$.|?*+()[]{}".contains(special) => return None,
        plain => plain,
    };
    Some((character, characters.as_str()))
}

/// Whether there is surely no alternative at the top level, and nothing that alters the syntax.
fn is_one_sequence(pattern: &str) -> bool {
    let (mut depth, mut has_class) = (0usize, false);
    let mut bytes = pattern.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' if matches!(bytes.next(), Some((_, b'Q' | b'E' | b'c'))) => return false,
            b'(' if pattern[at..].starts_with("(?") && !pattern[at..].starts_with("(?:") => {
                return false;
            }
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            // A class can hold parentheses, so after one the depth is in doubt.
            b'[' => has_class = true,
            b'|' if depth == 0 || has_class => return false,
            _ => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_only_text_that_every_match_has() {
        let cases = [
            ("^,Books,", "", Some((",Books,", true, true))),
            (r"\Aa\.b.*", "ms", Some(("a.b", true, true))),
            (",Databases,", "", Some((",Databases,", false, true))),
            ("^ab*", "", Some(("a", true, false))),
            ("^aé?", "", Some(("a", true, false))),
            ("^ab{0}", "", Some(("a", true, false))),
            ("^ab$", "", Some(("ab", true, false))),
            (r"^a\d", "", Some(("a", true, false))),
            ("^a/(b|c)", "", Some(("a/", true, false))),
            ("^ab", "m", Some(("ab", false, false))),
            ("^ab", "i", None),
            ("^a b", "x", None),
            ("^a|b", "", None),
            ("^a[(]|b", "", None),
            (r"^a\(|b", "", None),
            ("^ab(?#)*", "", None),
            (r"^ab\E*", "", None),
            ("^*a", "", None),
        ];
        for (pattern, options, expected) in cases {
            let found = Literal::of(pattern, options);
            let found = found.as_ref().map(|it| (it.text.as_str(), it.is_anchored, it.is_whole));
            assert_eq!(found, expected, "/{pattern}/{options}");
        }
    }
}
