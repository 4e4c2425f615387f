//! Glob patterns over paths of names.
//!
//! Nothing backtracks. A path is matched with the set of segments that can come next, and a name
//! with the set of offsets that the pattern can have reached, so time is linear in each.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

use smallvec::{SmallVec, smallvec};

use super::collation::Collation;
use crate::document::borrowed::ValueRef;
use crate::error::{Error, Result};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_SEGMENTS: usize = 100;
const MAX_BRACE_DEPTH: usize = 16;

/// Bit `n` is set if segment `n` can match the next name. The bit after the last is a full match.
pub(crate) type GlobState = u128;

/// For each byte offset of a name, whether the tokens so far can end there.
type OffsetSet = SmallVec<[bool; 64]>;

/// A parsed glob pattern, such as `docs/**/*.{pdf,txt}`.
#[derive(Clone, Debug)]
pub struct Glob {
    segments: Vec<GlobSegment>,
}

#[derive(Clone, Debug)]
enum GlobSegment {
    /// `**`: zero or more names.
    Recursive,
    Name(Vec<Token>),
}

#[derive(Clone, Debug)]
enum Token {
    Literal(String),
    AnyCharacter,
    AnyText,
    Class { ranges: Vec<RangeInclusive<char>>, is_negated: bool },
    Alternatives(Vec<Vec<Token>>),
}

/// What a pattern requires of the nodes below a path.
pub(crate) enum GlobRemainder<'g> {
    /// None matches.
    Nothing,
    /// All match.
    Everything,
    /// One matches, at any depth, if its name matches in this state.
    LastName(GlobState),
    /// Only a child with this name can match or lead to a match.
    Literal(&'g str),
    /// Any child can.
    Other,
}

impl Glob {
    /// Parses a pattern. Empty segments, as after a leading `/`, are ignored.
    ///
    /// # Errors
    ///
    /// [`Error::LimitExceeded`] past 4,096 bytes, 100 segments or 16 nested braces.
    pub fn parse(pattern: &str) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(make_limit_error(MAX_PATTERN_BYTES, "bytes"));
        }
        let mut parser = GlobParser { pattern, characters: pattern.chars().peekable() };
        let mut segments = Vec::new();
        while parser.characters.peek().is_some() {
            let tokens = parser.parse_tokens(0)?;
            parser.characters.next();
            match tokens[..] {
                [] => {}
                [Token::AnyText, Token::AnyText] => segments.push(GlobSegment::Recursive),
                _ => segments.push(GlobSegment::Name(tokens)),
            }
        }
        if segments.len() > MAX_SEGMENTS {
            return Err(make_limit_error(MAX_SEGMENTS, "segments"));
        }
        segments
            .dedup_by(|a, b| matches!((a, b), (GlobSegment::Recursive, GlobSegment::Recursive)));
        match segments.last() {
            None => return Err(parser.make_error("it has no segment")),
            // At the end, `**` matches at least one name.
            Some(GlobSegment::Recursive) => segments.push(GlobSegment::Name(vec![Token::AnyText])),
            Some(GlobSegment::Name(_)) => {}
        }
        Ok(Self { segments })
    }

    pub(crate) fn get_initial_state(&self) -> GlobState {
        self.enter_segment(0)
    }

    #[inline]
    pub(crate) fn is_full_match(&self, state: GlobState) -> bool {
        state >> self.segments.len() != 0
    }

    /// The state before the segment at `index`.
    #[inline]
    fn enter_segment(&self, index: usize) -> GlobState {
        let is_recursive = matches!(self.segments.get(index), Some(GlobSegment::Recursive));
        (if is_recursive { 0b11 } else { 0b01 }) << index
    }

    /// The state after `name`. A value that is not a string matches only `*` and `**`.
    #[inline]
    pub(crate) fn advance_state(
        &self,
        mut state: GlobState,
        name: Option<ValueRef<'_>>,
        collation: Option<&Collation>,
    ) -> GlobState {
        let (name, mut next_state) = (name.and_then(ValueRef::as_str_bytes), 0);
        while let Some(segment) = self.segments.get(state.trailing_zeros() as usize) {
            let index = state.trailing_zeros() as usize;
            state &= state - 1;
            match segment {
                // A `**` absorbs any path that the earlier segments could still match.
                GlobSegment::Recursive => next_state = self.enter_segment(index),
                GlobSegment::Name(tokens) if match_name(tokens, name, collation) => {
                    next_state |= self.enter_segment(index + 1);
                }
                GlobSegment::Name(_) => {}
            }
        }
        next_state
    }

    pub(crate) fn get_remainder(&self, state: GlobState) -> GlobRemainder<'_> {
        let segment_count = self.segments.len();
        let state = state & !(1 << segment_count);
        if state == 0 {
            return GlobRemainder::Nothing;
        }
        if let [.., GlobSegment::Recursive, GlobSegment::Name(tokens)] = &self.segments[..]
            && state >> (segment_count - 2) & 1 == 1
        {
            return match tokens[..] {
                [Token::AnyText] => GlobRemainder::Everything,
                _ => GlobRemainder::LastName(1 << (segment_count - 1)),
            };
        }
        match &self.segments[state.trailing_zeros() as usize] {
            GlobSegment::Name(tokens)
                if let ([Token::Literal(name)], 1) = (&tokens[..], state.count_ones()) =>
            {
                GlobRemainder::Literal(name)
            }
            _ => GlobRemainder::Other,
        }
    }
}

#[inline]
fn match_name(tokens: &[Token], name: Option<&[u8]>, collation: Option<&Collation>) -> bool {
    match (tokens, name, collation) {
        ([Token::AnyText], ..) => true,
        (_, None, _) => false,
        ([Token::Literal(text)], Some(name), None) => name == text.as_bytes(),
        ([Token::Literal(text)], Some(name), Some(collation)) => {
            collation.compare_text(name, text.as_bytes()).is_eq()
        }
        ([Token::AnyText, Token::Literal(text)], Some(name), None) => {
            name.last() == text.as_bytes().last() && name.ends_with(text.as_bytes())
        }
        ([Token::Literal(text), Token::AnyText], Some(name), None) => {
            name.starts_with(text.as_bytes())
        }
        (_, Some(name), _) => str::from_utf8(name).is_ok_and(|name| {
            let mut starts: OffsetSet = smallvec![false; name.len() + 1];
            starts[0] = true;
            NameMatcher { name, collation }.match_tokens(tokens, starts, true)[name.len()]
        }),
    }
}

struct NameMatcher<'a> {
    name: &'a str,
    collation: Option<&'a Collation>,
}

impl NameMatcher<'_> {
    /// Returns the offsets at which `tokens` can end, if they begin at one of `offsets`. With
    /// `is_final`, only the result for the end of the name is needed.
    fn match_tokens(&self, tokens: &[Token], mut offsets: OffsetSet, is_final: bool) -> OffsetSet {
        for (index, token) in tokens.iter().enumerate() {
            let Some(first_start) = offsets.iter().position(|is_reached| *is_reached) else {
                break;
            };
            let is_final = is_final && index + 1 == tokens.len();
            let mut ends: OffsetSet = smallvec![false; offsets.len()];
            let starts = (first_start..offsets.len()).filter(|offset| offsets[*offset]);
            match token {
                Token::AnyText => (first_start..ends.len())
                    .for_each(|offset| ends[offset] = self.name.is_char_boundary(offset)),
                Token::Literal(text) => {
                    starts.for_each(|start| self.match_literal(text, start, is_final, &mut ends));
                }
                Token::AnyCharacter | Token::Class { .. } => {
                    for start in starts {
                        let character = self.name[start..].chars().next();
                        if let Some(character) = character.filter(|it| self.accepts(token, *it)) {
                            ends[start + character.len_utf8()] = true;
                        }
                    }
                }
                Token::Alternatives(alternatives) => {
                    for alternative in alternatives {
                        let reached = self.match_tokens(alternative, offsets.clone(), is_final);
                        ends.iter_mut().zip(reached).for_each(|(end, reached)| *end |= reached);
                    }
                }
            }
            offsets = ends;
        }
        offsets
    }

    /// Marks in `ends` each offset at which `text` can end, if it begins at `start`.
    fn match_literal(&self, text: &str, start: usize, is_final: bool, ends: &mut [bool]) {
        let rest = &self.name.as_bytes()[start..];
        if rest.starts_with(text.as_bytes()) {
            ends[start + text.len()] = true;
        }
        let Some(collation) = self.collation else { return };
        // An equal substring can be longer than `text`: a letter may have several accents.
        let max_length = rest.len().min(4 * text.len() + 8);
        for length in if is_final { rest.len() } else { 1 }..=max_length {
            let end = start + length;
            ends[end] = ends[end]
                || self.name.is_char_boundary(end)
                    && collation.are_substrings_equal(&rest[..length], text.as_bytes());
        }
    }

    /// Whether `character` matches a token of one character. Ranges are of code points. Under a
    /// collation, they also match a character that equals one of their ends or its own other case.
    fn accepts(&self, token: &Token, character: char) -> bool {
        let Token::Class { ranges, is_negated } = token else { return true };
        let is_equal = |other: char| {
            self.collation.is_some_and(|collation| {
                collation.are_substrings_equal(
                    character.encode_utf8(&mut [0; 4]).as_bytes(),
                    other.encode_utf8(&mut [0; 4]).as_bytes(),
                )
            })
        };
        let is_member = ranges.iter().any(|range| {
            let variants = character.to_lowercase().chain(character.to_uppercase());
            let mut candidates = variants.chain([*range.start(), *range.end()]);
            range.contains(&character) || candidates.any(|it| range.contains(&it) && is_equal(it))
        });
        is_member != *is_negated
    }
}

struct GlobParser<'a> {
    pattern: &'a str,
    characters: Peekable<Chars<'a>>,
}

impl GlobParser<'_> {
    /// Parses up to the end of a segment or, within `brace_depth` braces, of an alternative.
    fn parse_tokens(&mut self, brace_depth: usize) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        let is_terminator = |it: &char| *it == '/' || brace_depth > 0 && matches!(it, ',' | '}');
        while let Some(character) = self.characters.next_if(|it| !is_terminator(it)) {
            let token = match character {
                '*' => Token::AnyText,
                '?' => Token::AnyCharacter,
                '[' => self.parse_class()?,
                '{' => self.parse_alternatives(brace_depth + 1)?,
                _ => {
                    let character = self.unescape_character(character)?;
                    if let Some(Token::Literal(text)) = tokens.last_mut() {
                        text.push(character);
                        continue;
                    }
                    Token::Literal(character.into())
                }
            };
            tokens.push(token);
        }
        Ok(tokens)
    }

    fn parse_alternatives(&mut self, brace_depth: usize) -> Result<Token> {
        if brace_depth > MAX_BRACE_DEPTH {
            return Err(make_limit_error(MAX_BRACE_DEPTH, "nested braces"));
        }
        let mut alternatives = Vec::new();
        loop {
            alternatives.push(self.parse_tokens(brace_depth)?);
            match self.characters.next() {
                Some(',') => {}
                Some('}') => return Ok(Token::Alternatives(alternatives)),
                _ => return Err(self.make_error("a { has no } in its segment")),
            }
        }
    }

    fn parse_class(&mut self) -> Result<Token> {
        let is_negated = self.characters.next_if(|it| matches!(it, '!' | '^')).is_some();
        let mut ranges = Vec::new();
        loop {
            let first = match self.characters.next() {
                None | Some('/') => return Err(self.make_error("a [ has no ] in its segment")),
                Some(']') if !ranges.is_empty() => return Ok(Token::Class { ranges, is_negated }),
                Some(character) => self.unescape_character(character)?,
            };
            let mut lookahead = self.characters.clone();
            let last = match (lookahead.next(), lookahead.next()) {
                (Some('-'), Some(last)) if last != ']' => {
                    self.characters = lookahead;
                    self.unescape_character(last)?
                }
                _ => first,
            };
            if last < first {
                return Err(self.make_error(&format!("the range {first}-{last} is reversed")));
            }
            ranges.push(first..=last);
        }
    }

    /// Returns `character`, or the next one if it is a backslash.
    fn unescape_character(&mut self, character: char) -> Result<char> {
        if character != '\\' {
            return Ok(character);
        }
        self.characters.next().ok_or_else(|| self.make_error("it ends with a backslash"))
    }

    fn make_error(&self, problem: &str) -> Error {
        Error::InvalidArgument(format!("invalid glob pattern {:?}: {problem}", self.pattern))
    }
}

fn make_limit_error(limit: usize, unit: &str) -> Error {
    Error::LimitExceeded(format!("a glob pattern can have at most {limit} {unit}"))
}
