//! The file names and metadata of a `mongodump` directory, which import and export share.

pub(super) const DOCUMENTS_SUFFIX: &str = ".bson";
pub(super) const METADATA_SUFFIX: &str = ".metadata.json";

/// The metadata field with the complete definitions, which `mongorestore` ignores.
pub(super) const NATIVE_DEFINITIONS_FIELD: &str = "cladedb";

/// Percent-encodes a collection name as `mongodump` does.
pub(super) fn encode_file_stem(collection: &str) -> String {
    let encode_byte = |byte: u8| match byte {
        b'-' | b'_' | b'.' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    collection.bytes().map(encode_byte).collect()
}

/// Inverts [`encode_file_stem`]. `mongodump` writes a space as `+`.
pub(super) fn decode_file_stem(stem: &str) -> String {
    let stem = stem.replace('+', " ");
    let mut parts = stem.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let byte = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(byte.unwrap_or(b'%'));
        bytes.extend_from_slice(&part.as_bytes()[if byte.is_some() { 2 } else { 0 }..]);
    }
    String::from_utf8_lossy_owned(bytes)
}
