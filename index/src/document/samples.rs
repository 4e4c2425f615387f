//! Random values for tests, crowded around the places where orders and encodings go wrong.

use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, Regex, Timestamp};
use fastrand::Rng;

pub(crate) fn decimal(text: &str) -> Bson {
    Bson::Decimal128(text.parse().unwrap())
}

pub(crate) fn number(rng: &mut Rng) -> Bson {
    let near_power = (1i64 << rng.u32(..64)).wrapping_add(rng.i64(-2..=2));
    let whole =
        rng.choice([rng.clone().i64(-3..=3), near_power, near_power.wrapping_neg()]).unwrap();
    let double = whole as f64 + rng.choice([0.0, 0.0, 0.1, 0.5]).unwrap();
    match rng.u8(..9) {
        0 => Bson::Int32(whole as i32),
        1 => Bson::Int64(whole),
        2 => Bson::Double(double),
        3 => Bson::Double(
            rng.choice([double.next_up(), f64::from_bits(rng.clone().u64(..))]).unwrap(),
        ),
        4 => {
            decimal(&format!("{whole}.{}", rng.choice(["0", "1", "5", "00000000000001"]).unwrap()))
        }
        5 => decimal(&format!("{double:.33e}")),
        6 => decimal(&format!("{whole}E{}", rng.choice([-6176, -330, -1, 1, 300, 6111]).unwrap())),
        7 => decimal(rng.choice(["NaN", "Infinity", "-Infinity", "-0E+5"]).unwrap()),
        _ => Bson::Double(rng.choice([f64::NAN, f64::INFINITY, f64::MIN, -0.0, 5e-324]).unwrap()),
    }
}

fn text(rng: &mut Rng) -> String {
    (0..rng.u8(..4)).map(|_| rng.choice(['\0', '\u{1}', '\u{2}', 'a', 'é']).unwrap()).collect()
}

pub(crate) fn document(rng: &mut Rng, levels: u8) -> Document {
    let field = |_| (rng.choice(["", "a", "ab", "é"]).unwrap().to_owned(), value(rng, levels));
    (0..3).map(field).collect::<Vec<_>>().into_iter().take(rng.usize(..4)).collect()
}

pub(crate) fn value(rng: &mut Rng, levels: u8) -> Bson {
    let c_string = |rng: &mut Rng| text(rng).replace('\0', "").try_into().unwrap();
    match rng.u8(..if levels == 0 { 14 } else { 19 }) {
        0..=3 => number(rng),
        4 | 5 => Bson::String(text(rng)),
        6 => Bson::Symbol(text(rng)),
        7 => rng
            .choice([
                Bson::Null,
                Bson::Undefined,
                Bson::MinKey,
                Bson::MaxKey,
                true.into(),
                false.into(),
            ])
            .unwrap(),
        8 => Bson::DateTime(DateTime::from_millis(rng.i64(-300..300))),
        9 => Bson::Timestamp(Timestamp { time: rng.u32(..3), increment: rng.u32(254..258) }),
        10 => Bson::ObjectId(ObjectId::from_bytes([rng.u8(..); 12])),
        11 => {
            let subtype = BinarySubtype::from(rng.u8(..3));
            Bson::Binary(Binary { subtype, bytes: text(rng).into_bytes() })
        }
        12 => Bson::RegularExpression(Regex {
            pattern: c_string(rng),
            options: "i".to_owned().try_into().unwrap(),
        }),
        13 => Bson::JavaScriptCode(text(rng)),
        14 => JavaScriptCodeWithScope { code: text(rng), scope: document(rng, levels - 1) }.into(),
        15 | 16 => document(rng, levels - 1).into(),
        _ => (0..rng.u8(..3)).map(|_| value(rng, levels - 1)).collect(),
    }
}
