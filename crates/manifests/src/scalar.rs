//! What a YAML scalar means to kubectl, whose dialect is that of version 1.1: `yes` is a boolean, and
//! `010` is 8.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Number, Value};

/// The value of a scalar, given the name of its standard tag, such as `int`.
pub(crate) fn tagged(text: &str, tag: &str) -> Result<Value, &'static str> {
    const MISFIT: &str = "the value doesn't fit its tag";
    let fits: fn(&Value) -> bool = match tag {
        "null" => Value::is_null,
        "bool" => Value::is_boolean,
        "int" => |value| value.is_i64() || value.is_u64(),
        "float" => Value::is_number,
        "binary" => {
            let encoded = Value::from(text.replace(['\r', '\n'], ""));
            let bytes = ByteString::deserialize(encoded).map_err(|_| MISFIT)?;
            return Ok(String::from_utf8_lossy(&bytes.0).into());
        }
        _ => return Ok(text.into()),
    };
    Some(plain(text)?).filter(fits).ok_or(MISFIT)
}

/// The value of a scalar without quotes or a tag.
pub(crate) fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            false.into()
        }
        _ if matches!(text, ".nan" | ".NaN" | ".NAN")
            || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") =>
        {
            return Err("JSON has no such number; put the value in quotes");
        }
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    // This refuses the words `inf` and `nan`, which Rust parses.
    integer(&text).or_else(|| Number::from_f64(text.parse().ok()?))
}

fn integer(text: &str) -> Option<Number> {
    let digits = unsigned(text);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    let size = u64::from_str_radix(digits, radix).ok();
    let size = i128::from(size.filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}
