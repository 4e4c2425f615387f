//! Glob patterns against a regular expression over whole paths.

use cladedb::{Error, Result, doc};

use super::{check_random_forests, get_ids};
use crate::support::fresh;

/// Segments of patterns, each with the regular expression for it and its trailing `/`.
const SEGMENTS: [(&str, &str); 12] = [
    ("**", "([^/]+/)*"),
    ("**", "([^/]+/)*"),
    ("*", "[^/]+/"),
    ("a", "a/"),
    ("src", "src/"),
    ("?", "[^/]/"),
    ("*.rs", r"[^/]*\.rs/"),
    ("a*", "a[^/]*/"),
    ("*a*", "[^/]*a[^/]*/"),
    ("[a-b]{,b,.{rs,md}}", r"[a-b](|b|\.(rs|md))/"),
    ("[!a]*", "[^a/][^/]*/"),
    (r"\b?.*", r"b[^/]\.[^/]*/"),
];

#[test]
fn glob_matches_the_same_paths_as_a_regex() -> Result<()> {
    check_random_forests(|model| {
        let mut match_count = 0;
        for _ in 0..40 {
            model.apply_random_writes(2)?;
            let segments = Vec::from_iter(
                (0..model.rng.usize(1..5)).map(|_| SEGMENTS[model.rng.usize(..SEGMENTS.len())]),
            );
            let pattern = Vec::from_iter(segments.iter().map(|it| it.0)).join("/");
            let suffix = if pattern.ends_with("**") { "[^/]+/" } else { "" };
            let regex = format!("^{}{suffix}$", String::from_iter(segments.iter().map(|it| it.1)));
            let regex = regex::Regex::new(&regex).unwrap();
            let start = model.rng.bool().then_some(0);
            let mut expected = model.list_descendants(start);
            expected.retain(|id| {
                let lineage = model.iter_lineage(*id).take_while(|id| Some(*id) != start);
                let path = lineage
                    .fold(String::new(), |path, id| format!("{}/{path}", model.nodes[&id].name));
                regex.is_match(&path)
            });
            let found = model.tree.glob_under(start, "name", &pattern)?;
            assert_eq!(get_ids(found.map(Result::unwrap)), expected, "{pattern} from {start:?}");
            match_count += expected.len();
        }
        assert!(match_count > 100, "only {match_count} matches");
        Ok(())
    })
}

#[test]
fn glob_rejects_malformed_and_oversized_patterns() -> Result<()> {
    let tree = fresh().1.ensure_tree("parent")?;
    for pattern in ["", "/", "a[b", "a{b", "{a/b}", "[z-a]", "a\\"] {
        assert!(matches!(tree.glob("name", pattern), Err(Error::InvalidArgument(_))), "{pattern}");
    }
    for pattern in ["a".repeat(4097), "a/".repeat(101), "{".repeat(17) + &"}".repeat(17)] {
        assert!(matches!(tree.glob("name", &pattern), Err(Error::LimitExceeded(_))), "{pattern}");
    }
    Ok(())
}

/// A matcher that backtracks or expands braces would not finish.
#[test]
fn glob_handles_patterns_with_exponentially_many_partial_matches() -> Result<()> {
    let (_db, nodes) = fresh();
    let tree = nodes.ensure_tree("parent")?;
    tree.ensure_path("name", &vec!["a".repeat(200); 100], |_| doc! {})?;
    for prefix in ["*a".repeat(100), "{a,aa}".repeat(100), "**/*/".repeat(45)] {
        assert_eq!(tree.glob("name", &format!("{prefix}b"))?.count(), 0);
    }
    assert_eq!(tree.glob("name", &"{a,aa}".repeat(150))?.count(), 1);
    Ok(())
}
