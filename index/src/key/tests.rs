use fastrand::Rng;

use super::decode::{decode, length};
use super::encode::{compare, encode, of, prefix_end, string_prefix, type_bounds};
use crate::document::compare::TypeOrder;
use crate::document::owned::Value;
use crate::document::samples;

fn sample(rng: &mut Rng) -> Value {
    let bson = if rng.bool() { samples::number(rng) } else { samples::value(rng, 2) };
    Value::from_bson(&bson).unwrap()
}

#[test]
fn keys_sort_as_values_do_and_are_prefix_free() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let values: Vec<_> = (0..100).map(|_| sample(&mut rng)).collect();
        let keys: Vec<_> = values.iter().map(|value| of(value.as_ref())).collect();
        for (left, left_key) in values.iter().zip(&keys) {
            let bounds = type_bounds(left.as_ref());
            let is_extreme =
                matches!(left.as_ref().bracket(), TypeOrder::MinKey | TypeOrder::MaxKey);
            let class = |value: &Value| (value.as_ref().bracket(), value.as_ref().is_nan());
            for (right, right_key) in values.iter().zip(&keys) {
                assert_eq!(
                    left_key.cmp(right_key),
                    left.cmp(right),
                    "seed {seed}: {left}, {right}"
                );
                assert!(left_key == right_key || !left_key.starts_with(right_key), "seed {seed}");
                let is_comparable = is_extreme || class(left) == class(right);
                assert_eq!(bounds.contains(right_key), is_comparable, "seed {seed}");
            }
        }
    }
}

#[test]
fn keys_decode_to_equal_values_and_damaged_ones_never_panic() {
    for seed in 0..10_000 {
        let mut rng = Rng::with_seed(seed);
        let value = sample(&mut rng);
        let mut bytes = Vec::new();
        encode(value.as_ref(), &mut bytes);
        assert_eq!(bytes, &*of(value.as_ref()), "seed {seed}");
        let key_length = bytes.len();
        bytes.push(rng.u8(..));
        assert_eq!(decode(&bytes).unwrap(), (value, key_length), "seed {seed}");
        assert_eq!(length(&bytes).unwrap(), key_length, "seed {seed}");
        assert!(decode(&bytes[..rng.usize(..key_length)]).is_err(), "seed {seed}");
        bytes[rng.usize(..key_length)] = rng.u8(..);
        assert!(decode(&bytes).ok().is_none_or(|(_, read)| read <= bytes.len()), "seed {seed}");
    }
}

#[test]
fn the_format_is_fixed() {
    let key = |value: Value| of(value.as_ref()).to_vec();
    assert_eq!(key(0.into()), [0x21, 0]);
    assert_eq!(key(((1 << 23) - 1).into()), [0x23, 0xFF, 0xFF, 0xFE]);
    assert_eq!(key((-1).into()), [0x1F, 0xFD]);
    assert_eq!(key(1.5.into()), [0x21, 3, 0x7F, 0xF0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(key("a\0".into()), [0x30, b'a', 1, 1, 0]);
    assert_eq!(key(bson::oid::ObjectId::from_bytes([0x40; 12]).into()), [0x40; 13]);
    assert!(key("a\0b".into()).starts_with(&string_prefix("a\0")));
    assert!(!key("a".into()).starts_with(&string_prefix("a\0")));
    assert_eq!(prefix_end(&[1, 0xFF]), Some(vec![2]));
    assert_eq!(prefix_end(&[0xFF]), None);
}

#[test]
fn compares_as_slices_do() {
    let rng = &mut Rng::with_seed(0);
    for _ in 0..20_000 {
        let a: Vec<u8> = (0..rng.usize(..26)).map(|_| [0, 1, 255][rng.usize(..3)]).collect();
        let mut b = a[..rng.usize(..=a.len())].to_vec();
        b.extend((0..rng.usize(..12)).map(|_| [0, 1, 255][rng.usize(..3)]));
        assert_eq!((compare(&a, &b), compare(&b, &a)), (a.cmp(&b), b.cmp(&a)), "{a:?} {b:?}");
    }
}
