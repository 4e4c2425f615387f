//! The bytes of logged operations, which are part of the file format.

use crate::store::commit::log_record::LogOperation;
use crate::store::format::codec;

#[test]
fn log_operation_encoding_is_stable() {
    let golden: [(LogOperation<'_>, &[u8]); 9] = [
        (LogOperation::Put { table: 1, key: b"k", value: b"vv" }, b"\x00\x01\x01k\x02vv"),
        (LogOperation::Delete { table: 300, key: b"" }, b"\x01\xfb\x2c\x01\x00"),
        (LogOperation::DeleteRange { table: 2, start: b"a", end: None }, b"\x02\x02\x01a\x00"),
        (
            LogOperation::DeleteRange { table: 2, start: b"", end: Some(b"z") },
            b"\x02\x02\x00\x01\x01z",
        ),
        (
            LogOperation::Patch { table: 3, number: 0x0102_0304, offset: 250, bytes: b"p" },
            b"\x03\x03\xfc\x04\x03\x02\x01\xfa\x01p",
        ),
        (LogOperation::Clear { table: 4 }, b"\x04\x04"),
        (LogOperation::Create { table: 5, width: None }, b"\x05\x05\x00"),
        (LogOperation::Create { table: 5, width: Some(12) }, b"\x05\x05\x01\x0c"),
        (LogOperation::Drop { table: 6 }, b"\x06\x06"),
    ];
    for (operation, mut bytes) in golden {
        assert_eq!(codec::encode(&operation).unwrap(), bytes, "{operation:?}");
        let decoded: LogOperation<'_> = codec::take(&mut bytes).unwrap();
        assert_eq!((format!("{decoded:?}"), bytes), (format!("{operation:?}"), &[][..]));
    }
}
