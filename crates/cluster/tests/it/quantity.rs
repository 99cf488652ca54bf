use proptest::prelude::*;
use windlass_cluster::{Quantity, QuantityError};

use crate::objects::q;

const UNIT: i128 = 1_000_000_000;
const CAP: i128 = i64::MAX as i128 * UNIT;

#[test]
fn every_spelling_is_exact() {
    for (text, nanos) in [
        ("0", 0),
        (".", 0),
        ("100m", UNIT / 10),
        ("+.5", UNIT / 2),
        ("-1.", -UNIT),
        (" 007k ", 7000 * UNIT),
        ("12e6", 12_000_000 * UNIT),
        ("1E-3", UNIT / 1000),
        ("1E", UNIT.pow(3)),
        ("1.5Gi", (3 << 29) * UNIT),
        ("0.1Ki", 102_400_000_000),
        ("9007199254740993", 9_007_199_254_740_993 * UNIT),
        ("0.1n", 1),
        ("-0.1n", -1),
        ("1e-999999999999", 1),
        ("0e999999999999", 0),
        (
            "0.00000000000000000000000000173472347597680709441192448139190673828125Ei",
            2,
        ),
        ("8Ei", CAP),
        ("1e999999999999", CAP),
    ] {
        assert_eq!(q(text).nanos(), nanos, "{text}");
    }
}

#[test]
fn other_text_is_refused() {
    for text in [
        "", " ", "1K", "1ki", "1mi", "1GB", "1 Gi", "1e", "1e1.5", "1e3k", "1.1.1", "--1", "0x10",
        "1_000", "١",
    ] {
        assert_eq!(
            text.parse::<Quantity>(),
            Err(QuantityError::Malformed(text.into()))
        );
    }
}

#[test]
fn rounding_is_away_from_zero() {
    assert_eq!(
        (
            q("1001u").millis(),
            q("1001m").units(),
            q("-1m").units(),
            q("2").units()
        ),
        (2, 2, -1, 2)
    );
}

#[test]
fn display_picks_a_short_exact_form() {
    for (text, shown) in [
        ("0Gi", "0"),
        ("0.5", "500m"),
        ("2048Mi", "2Gi"),
        ("1k", "1000"),
        ("1024m", "1024m"),
        ("-3n", "-3n"),
    ] {
        assert_eq!(q(text).to_string(), shown);
    }
}

proptest! {
    #[test]
    fn parsing_agrees_with_integer_arithmetic(digits: u32, places in 0..12usize, suffix in 0..16usize) {
        let (suffix, factor) = match suffix {
            0..10 => (["n", "u", "m", "", "k", "M", "G", "T", "P", "E"][suffix], 1000_u128.pow(suffix.try_into()?)),
            _ => (["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][suffix - 10], 1_000_000_000 << (10 * (suffix - 9))),
        };
        let padded = format!("{digits:012}");
        let (whole, fraction) = padded.split_at(12 - places);
        let expected = (u128::from(digits) * factor).div_ceil(10_u128.pow(places.try_into()?));
        prop_assert_eq!(q(&format!("{whole}.{fraction}{suffix}")).nanos(), CAP.min(expected.try_into()?));
    }

    #[test]
    fn an_exponent_moves_the_point(digits: u32, zeros in 0..40usize) {
        prop_assert_eq!(q(&format!("{digits}{}e-{zeros}", "0".repeat(zeros))), Quantity::from_units(digits.into()));
        prop_assert_eq!(q(&format!("{digits}E+{zeros}")), q(&format!("{digits}{}", "0".repeat(zeros))));
    }

    #[test]
    fn whatever_parses_survives_display(text in r"[+-]?[0-9]{0,45}\.?[0-9]{0,45}([numkKMGTPE]i?|[eE][+-]?[0-9]{1,20})?|\PC{0,8}") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(q(&quantity.to_string()), quantity);
        }
    }
}
