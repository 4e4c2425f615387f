//! Materialized paths such as `src/net/tcp.rs`, as `$under` and `$above` compare them.

/// The parts of `text` between separators, from the left, without the empty ones.
pub fn split<'t>(mut text: &'t [u8], separator: &[u8]) -> impl Iterator<Item = &'t [u8]> {
    std::iter::from_fn(move || {
        while !text.is_empty() {
            let end = match separator {
                [] => None,
                [only] => text.iter().position(|byte| byte == only),
                _ => text.windows(separator.len()).position(|window| window == separator),
            };
            let (segment, rest) = text.split_at(end.unwrap_or(text.len()));
            text = rest.get(separator.len()..).unwrap_or_default();
            if !segment.is_empty() {
                return Some(segment);
            }
        }
        None
    })
}

/// How many segments `path` has after those of `ancestor`, if it starts with them all.
pub fn depth_below(path: &[u8], ancestor: &[u8], separator: &[u8]) -> Option<u32> {
    let mut segments = split(path, separator);
    let is_below = split(ancestor, separator).all(|segment| segments.next() == Some(segment));
    is_below.then(|| segments.count() as u32)
}

#[cfg(test)]
mod tests {
    use super::depth_below;

    #[test]
    fn whole_segments_are_compared_and_empty_ones_ignored() {
        assert_eq!(depth_below(b"a/bc", b"a/b", b"/"), None);
        assert_eq!(depth_below(b"/a//b/", b"a/b", b"/"), Some(0));
        assert_eq!(depth_below(b"a::b::c:d", b"a", b"::"), Some(2));
        assert_eq!(depth_below(b"a", b"", b"/"), Some(1));
        assert_eq!(depth_below(b"a", b"a/b", b"/"), None);
    }
}
