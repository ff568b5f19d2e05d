//! The syntax of option values, which is Spark's.

/// What a setting accepts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Switch,
    /// A whole number between two bounds, both allowed.
    Integer(i64, i64),
    /// Bytes, such as `64k` or `2gb`, no fewer than the bound.
    Size(i64),
    /// As `Size`, but a bare number counts mebibytes.
    Mebibytes(i64),
    /// Milliseconds between two bounds, given as `500ms`, `120s`, `5min`, `2h`, `1d` or bare seconds.
    Time(i64, i64),
    /// One of these words, in any letter case.
    Choice(&'static [&'static str]),
    /// Octal permission bits.
    Mode,
    /// An AES key in hexadecimal. Errors never repeat it.
    Key,
    Text,
    /// Text that may be empty.
    AnyText,
}

impl Kind {
    /// The value as a number (0 for text), or what is wrong with it.
    pub fn parse(self, text: &str) -> Result<i64, String> {
        let expected = |what: &str| format!("expected {what}, got {text:?}");
        match self {
            Self::Switch => Self::Choice(&["false", "true"]).parse(text),
            Self::Integer(min, max) => (text.parse().ok())
                .filter(|number| (min..=max).contains(number))
                .ok_or_else(|| expected(&format!("a whole number from {min} to {max}"))),
            Self::Size(min) => size(text).filter(|bytes| *bytes >= min).ok_or_else(|| {
                expected(&format!("a size such as 64m or 2g, of at least {min} bytes"))
            }),
            Self::Mebibytes(min) if text.parse::<u64>().is_ok() => {
                Self::Size(min).parse(&format!("{text}m"))
            }
            Self::Mebibytes(min) => Self::Size(min).parse(text),
            Self::Time(min, max) => {
                time(text).filter(|millis| (min..=max).contains(millis)).ok_or_else(|| {
                    expected(&format!(
                        "a time such as 500ms, 120s or 5min, from {min}ms to {}d",
                        max / DAY
                    ))
                })
            }
            Self::Choice(words) => (words.iter().position(|word| word.eq_ignore_ascii_case(text)))
                .map(|index| index as i64)
                .ok_or_else(|| expected(&format!("one of {}", words.join(", ")))),
            Self::Mode => (i64::from_str_radix(text, 8).ok())
                .filter(|mode| (0o600..=0o677).contains(mode) && mode & 0o111 == 0)
                .ok_or_else(|| expected("octal read and write permissions from 600 to 666")),
            Self::Key => match hex::decode(text).map(|key| key.len()) {
                Ok(16 | 24 | 32) => Ok(0),
                _ => Err("expected 32, 48 or 64 hexadecimal digits".to_owned()),
            },
            Self::Text if text.is_empty() => Err("the value is empty".to_owned()),
            Self::Text | Self::AnyText => Ok(0),
        }
    }
}

/// In milliseconds.
pub(super) const DAY: i64 = 86_400_000;

/// A number, and its unit in lower case.
fn quantity(text: &str) -> Option<(i64, String)> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    Some((number.parse().ok()?, unit.trim_start().to_ascii_lowercase()))
}

fn time(text: &str) -> Option<i64> {
    let (number, unit) = quantity(text)?;
    number.checked_mul(match unit.as_str() {
        "ms" => 1,
        "" | "s" => 1000,
        "m" | "min" => 60_000,
        "h" => 3_600_000,
        "d" => DAY,
        _ => return None,
    })
}

fn size(text: &str) -> Option<i64> {
    let (number, unit) = quantity(text)?;
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == unit)?;
    number.checked_mul(1 << (10 * power))
}
