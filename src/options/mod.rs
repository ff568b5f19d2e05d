//! Options: string keys and values, checked when they are set.

mod table;
mod value;

use std::collections::BTreeMap;
use std::fmt;

pub use table::Setting;
pub(crate) use table::*;
pub(crate) use value::Kind;

use crate::error::{Error, Result};

/// What follows this is a key of a metrics file, which the metrics system checks itself.
pub(crate) const METRICS_KEY_PREFIX: &str = "spark.metrics.conf.";
/// The options that only a metrics system can honour.
const METRICS_PREFIXES: [&str; 3] =
    ["spark.metrics.", "spark.cutdeck.metrics.", "spark.executor.metrics."];

/// Settings for a manager or a metrics system. Every key is honoured or refused.
#[derive(Clone, Default)]
pub struct Options {
    values: BTreeMap<String, String>,
}

impl Options {
    /// No settings: every default applies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every option, with its default and meaning.
    pub fn settings() -> &'static [&'static Setting] {
        SETTINGS
    }

    /// Sets `key`, ignoring white space around it and around `value`.
    ///
    /// # Errors
    /// [`InvalidOption`](crate::ErrorKind::InvalidOption) for an unknown key or a bad value. The options are then
    /// unchanged.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self> {
        let (key, value) = (key.trim(), value.trim());
        if !key.starts_with(METRICS_KEY_PREFIX) {
            let setting = SETTINGS.iter().find(|setting| setting.key == key);
            let setting = setting.ok_or_else(|| unknown(key))?;
            setting.kind.parse(value).map_err(|problem| Error::option(key, problem))?;
        }
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(self)
    }

    /// The value that was set, or the default. `None` where the default is worked out at run time.
    pub(crate) fn text(&self, setting: &Setting) -> Option<&str> {
        self.values.get(setting.key).map(String::as_str).or(setting.default)
    }

    /// A number, a size in bytes, 0 or 1 for a switch, or a choice's place in its list.
    pub(crate) fn optional(&self, setting: &Setting) -> Option<i64> {
        self.text(setting).map(|text| setting.kind.parse(text).expect("checked when it was set"))
    }

    /// As [`Self::optional`], for a setting with a default.
    pub(crate) fn number(&self, setting: &Setting) -> i64 {
        self.optional(setting).expect("the setting has a default")
    }

    pub(crate) fn duration(&self, setting: &Setting) -> std::time::Duration {
        std::time::Duration::from_millis(self.number(setting) as u64)
    }

    /// Fails if any of `settings` is set, in a build that lacks `feature`.
    #[cfg(not(feature = "s3"))]
    pub(crate) fn refuse_without(&self, feature: &str, settings: &[&Setting]) -> Result<()> {
        let found = settings.iter().find(|setting| self.is_set(setting));
        found.map_or(Ok(()), |setting| {
            Err(Error::needs_feature(feature, format_args!("option {}", setting.key)))
        })
    }

    pub(crate) fn switch(&self, setting: &Setting) -> bool {
        self.number(setting) != 0
    }

    /// Every key that was set, and its value.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The keys that were set and that only a metrics system can honour, and their values.
    pub(crate) fn of_metrics(&self) -> BTreeMap<String, String> {
        let mut values = self.values.clone();
        values.retain(|key, _| METRICS_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
        values
    }

    pub(crate) fn is_set(&self, setting: &Setting) -> bool {
        self.values.contains_key(setting.key)
    }
}

/// Shows keys alone, since values can be secrets.
impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.values.keys()).finish()
    }
}

fn unknown(key: &str) -> Error {
    let shown: String = key.chars().take(200).flat_map(char::escape_debug).collect();
    let nearest = SETTINGS.iter().min_by_key(|known| strsim::levenshtein(&shown, known.key));
    let nearest = nearest.expect("the table has entries").key;
    Error::option(&shown, format_args!("no such option; the nearest is {nearest}"))
}
