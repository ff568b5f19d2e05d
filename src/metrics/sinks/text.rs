//! Values as Java prints them, which is what Spark's sinks give.

use crate::metrics::Value;

/// Like Java's `toString`: `6.0`, `1.5E10`, `NaN`.
pub(crate) fn plain(value: &Value) -> String {
    match *value {
        Value::Integer(number) => number.to_string(),
        Value::Boolean(truth) => truth.to_string(),
        Value::Text(ref text) => text.clone(),
        Value::Float(number) if !number.is_finite() => {
            number.to_string().replace("inf", "Infinity")
        }
        Value::Float(number) if number == 0.0 || (1e-3..1e7).contains(&number.abs()) => {
            format!("{number:?}")
        }
        Value::Float(number) => {
            let text = format!("{number:E}");
            if text.contains('.') { text } else { text.replace('E', ".0E") }
        }
    }
}

/// Like [`plain`], but a float has `places` decimals. Java rounds the shortest decimal form half
/// up, so 0.125 gives 0.13 and 1.005 gives 1.01, where Rust's formatting gives 0.12 and 1.00.
pub(crate) fn rounded(value: &Value, places: usize) -> String {
    match *value {
        Value::Float(number) if number.is_finite() => {
            let shortest = number.to_string();
            let decimals = shortest.split_once('.').map_or("", |(_, decimals)| decimals);
            if decimals.len() <= places {
                let point = if decimals.is_empty() { "." } else { "" };
                return format!("{shortest}{point}{}", "0".repeat(places - decimals.len()));
            }
            let is_tie = &decimals[places..] == "5";
            let outward = if number < 0.0 { number.next_down() } else { number.next_up() };
            format!("{:.places$}", if is_tie { outward } else { number })
        }
        _ => plain(value),
    }
}

/// Escapes what would end a line or steer a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{2028}' | '\u{2029}' => line.extend(c.escape_unicode()),
            _ if c.is_control() => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_print_as_in_java() {
        for (number, text, two_places) in [
            (6.0, "6.0", "6.00"),
            (-0.0, "-0.0", "-0.00"),
            (0.125, "0.125", "0.13"),
            (-1.005, "-1.005", "-1.01"),
            (99.995, "99.995", "100.00"),
            (2.344, "2.344", "2.34"),
            (0.001, "0.001", "0.00"),
            (0.00099, "9.9E-4", "0.00"),
            (9_999_999.5, "9999999.5", "9999999.50"),
            (1e7, "1.0E7", "10000000.00"),
            (1.5e25, "1.5E25", "15000000000000000000000000.00"),
            (f64::NAN, "NaN", "NaN"),
            (f64::NEG_INFINITY, "-Infinity", "-Infinity"),
        ] {
            assert_eq!(plain(&Value::Float(number)), text);
            assert_eq!(rounded(&Value::Float(number), 2), two_places);
        }
    }
}
