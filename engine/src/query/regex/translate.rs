//! Rewrites a PCRE pattern in the syntax of the `regex` crate, with every option spelled out.
//!
//! Only whether a text matches is ever asked, so captures and laziness are dropped.

use regex_syntax::hir::{Class, ClassUnicode, Hir};

use super::class;
use super::class::{Atom, eat, next, until};

const MAX_TRANSLATED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_matches_newline: bool,
    ignores_space: bool,
}

impl Flags {
    pub(super) fn parse(options: &str) -> Result<Self, String> {
        let mut flags = Self::default();
        // Patterns are always Unicode, so `u` changes nothing.
        options.chars().filter(|&letter| letter != 'u').try_for_each(|it| flags.set(it, true))?;
        Ok(flags)
    }

    fn set(&mut self, letter: char, is_on: bool) -> Result<(), String> {
        *match letter {
            'i' => &mut self.ignores_case,
            'm' => &mut self.is_multiline,
            's' => &mut self.dot_matches_newline,
            'x' => &mut self.ignores_space,
            _ => return Err(format!("there is no option {letter:?}")),
        } = is_on;
        Ok(())
    }
}

/// What a multiline `^` becomes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LineStart {
    AnyLine,
    FirstLine,
}

/// What can have come before a place in the pattern.
#[derive(Clone, Copy, Default)]
struct Past {
    text: bool,
    /// A `$` that may precede a final newline. Its translation consumes that newline.
    end: bool,
}

impl Past {
    fn or(self, other: Self) -> Self {
        Self { text: self.text || other.text, end: self.end || other.end }
    }
}

#[derive(Default)]
struct RegexGroup {
    outer_flags: Flags,
    before: Past,
    after_branches: Past,
    line_starts_before: usize,
}

/// What a quantifier would apply to.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    Nothing,
    Repeatable,
    /// A group whose anchors stay exact only if it matches at most once.
    Anchored,
}

struct Translator<'p> {
    rest: &'p str,
    out: String,
    flags: Flags,
    line_start: LineStart,
    line_starts: usize,
    groups: Vec<RegexGroup>,
    past: Past,
    last: Last,
}

pub(super) fn translate(
    pattern: &str,
    flags: Flags,
    line_start: LineStart,
) -> Result<String, String> {
    let mut translator = Translator {
        rest: pattern,
        out: String::new(),
        flags,
        line_start,
        line_starts: 0,
        groups: vec![RegexGroup::default()],
        past: Past::default(),
        last: Last::Nothing,
    };
    while let Some(character) = next(&mut translator.rest) {
        translator.step(character)?;
        if translator.out.len() > MAX_TRANSLATED_BYTES {
            return Err("it is too large".into());
        }
    }
    if translator.groups.len() > 1 {
        return Err("a ) is missing".into());
    }
    Ok(translator.out)
}

impl Translator<'_> {
    fn step(&mut self, character: char) -> Result<(), String> {
        match character {
            '\t'..='\r' | ' ' | '\u{85}' | '\u{200E}' | '\u{200F}' | '\u{2028}' | '\u{2029}'
                if self.flags.ignores_space =>
            {
                Ok(())
            }
            '#' if self.flags.ignores_space => {
                self.rest = self.rest.split_once('\n').map_or("", |(_, after)| after);
                Ok(())
            }
            '\\' => self.escape(),
            '.' => self.text(if self.flags.dot_matches_newline { "(?s:.)" } else { "." }),
            '[' => class::bracketed(&mut self.rest, self.flags.ignores_case)
                .and_then(|class| self.set(class)),
            '^' if self.flags.is_multiline => self.line_start(),
            '^' => self.assertion(r"\A"),
            '$' if self.flags.is_multiline => self.assertion("(?m:$)"),
            '$' => self.end(),
            '(' => self.open(),
            ')' => self.close(),
            '|' => {
                self.next_branch();
                Ok(())
            }
            '?' => self.repeat("?"),
            '*' => self.repeat("*"),
            '+' => self.repeat("+"),
            '{' => self.brace(),
            _ => self.literal(character),
        }
    }

    fn escape(&mut self) -> Result<(), String> {
        let before = self.rest;
        match next(&mut self.rest) {
            Some('A') => self.assertion(r"\A"),
            Some('z') => self.assertion(r"\z"),
            Some('Z') => self.end(),
            Some('b') => self.assertion(r"(?-u:\b)"),
            Some('B') => self.assertion(r"(?-u:\B)"),
            Some('E') => Ok(()),
            Some('Q') => {
                let (quoted, after) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                self.rest = after;
                quoted.chars().try_for_each(|character| self.literal(character))
            }
            _ => {
                self.rest = before;
                match class::escape(&mut self.rest)? {
                    Atom::Character(character) => self.literal(character),
                    Atom::Set(set) => self.set(set),
                }
            }
        }
    }

    fn literal(&mut self, character: char) -> Result<(), String> {
        self.set(class::spelled([(character, character)], self.flags.ignores_case))
    }

    fn set(&mut self, set: ClassUnicode) -> Result<(), String> {
        self.text(&Hir::class(Class::Unicode(set)).to_string())
    }

    fn text(&mut self, translated: &str) -> Result<(), String> {
        self.assertion(translated)?;
        (self.past.text, self.last) = (true, Last::Repeatable);
        Ok(())
    }

    fn assertion(&mut self, translated: &str) -> Result<(), String> {
        if self.past.end {
            return Err("nothing can follow $ or \\Z; use \\z, or the option m".into());
        }
        self.out.push_str(translated);
        self.last = Last::Nothing;
        Ok(())
    }

    fn end(&mut self) -> Result<(), String> {
        self.assertion(r"\n?\z")?;
        self.past.end = true;
        Ok(())
    }

    fn line_start(&mut self) -> Result<(), String> {
        if self.past.text {
            return Err("with the option m, no text can precede ^; match the \\n instead".into());
        }
        self.line_starts += 1;
        self.assertion(if self.line_start == LineStart::AnyLine { "(?m:^)" } else { r"\A" })
    }

    fn open(&mut self) -> Result<(), String> {
        let outer_flags = self.flags;
        if eat(&mut self.rest, "?#") {
            return until(&mut self.rest, ")").map(drop);
        }
        if ["?=", "?!", "?<=", "?<!"].iter().any(|opening| self.rest.starts_with(opening)) {
            return Err("look-ahead and look-behind are not supported".into());
        }
        if eat(&mut self.rest, "?<") || eat(&mut self.rest, "?P<") {
            let name = until(&mut self.rest, ">")?;
            if name.is_empty() || !name.chars().all(|it| it.is_alphanumeric() || it == '_') {
                return Err(format!("{name:?} is no name for a group"));
            }
        } else if eat(&mut self.rest, "?") && !self.inline_flags()? {
            self.last = Last::Nothing;
            return Ok(());
        }
        self.assertion("(?:")?;
        let (before, line_starts_before) = (self.past, self.line_starts);
        self.groups.push(RegexGroup {
            outer_flags,
            before,
            after_branches: before,
            line_starts_before,
        });
        Ok(())
    }

    /// Reads the `i-m` of `(?i-m)` or `(?i-m:`, and tells whether a group opens.
    fn inline_flags(&mut self) -> Result<bool, String> {
        let mut is_on = true;
        loop {
            match next(&mut self.rest).ok_or("a ) is missing")? {
                ':' => return Ok(true),
                ')' => return Ok(false),
                '-' if is_on => is_on = false,
                // `xx` is an option of its own.
                letter @ ('i' | 'm' | 's' | 'x') if !self.rest.starts_with(letter) => {
                    self.flags.set(letter, is_on)?;
                }
                other => return Err(format!("groups with (?{other} are not supported")),
            }
        }
    }

    fn next_branch(&mut self) {
        if let Some(group) = self.groups.last_mut() {
            group.after_branches = group.after_branches.or(self.past);
            self.past = group.before;
        }
        self.out.push('|');
        self.last = Last::Nothing;
    }

    fn close(&mut self) -> Result<(), String> {
        let group =
            self.groups.pop().filter(|_| !self.groups.is_empty()).ok_or("a ( is missing")?;
        self.out.push(')');
        (self.flags, self.past) = (group.outer_flags, self.past.or(group.after_branches));
        let is_anchored = self.past.end || self.line_starts > group.line_starts_before;
        self.last = if is_anchored { Last::Anchored } else { Last::Repeatable };
        Ok(())
    }

    /// A brace is plain text unless it opens `{n}`, `{n,}` or `{n,m}`.
    fn brace(&mut self) -> Result<(), String> {
        let is_bound = |it: char| it.is_ascii_digit() || it == ',' || it == ' ';
        let after = self.rest.trim_start_matches(is_bound);
        let bounds = &self.rest[..self.rest.len() - after.len()];
        let has_digit = bounds.contains(|it: char| it.is_ascii_digit());
        if !after.starts_with('}') || !has_digit || bounds.matches(',').count() > 1 {
            return self.literal('{');
        }
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
        let most = if most.is_empty() { Ok(u16::MAX) } else { most.parse() };
        if !matches!((least.parse::<u16>(), most), (Ok(least), Ok(most)) if least <= most) {
            return Err(format!("{{{bounds}}} is no valid repetition"));
        }
        self.rest = &after[1..];
        self.repeat(&format!("{{{bounds}}}"))
    }

    fn repeat(&mut self, quantifier: &str) -> Result<(), String> {
        match self.last {
            Last::Nothing => return Err(format!("{quantifier} has nothing to repeat")),
            Last::Anchored if quantifier != "?" => {
                return Err("a group with ^ or $ cannot be repeated".into());
            }
            _ if self.rest.starts_with('+') => {
                return Err("possessive quantifiers are not supported".into());
            }
            _ => eat(&mut self.rest, "?"),
        };
        self.out.push_str(quantifier);
        self.last = Last::Nothing;
        Ok(())
    }
}
