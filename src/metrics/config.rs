//! Resolves one instance's configuration as Spark does: the defaults, then the file, then the
//! `spark.metrics.conf.*` options; the instance then inherits each `*` key that it lacks.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use super::properties;
use crate::error::{Error, ErrorKind, Result};
use crate::options::{METRICS_FILE, METRICS_KEY_PREFIX, Options};

const DEFAULT_ORIGIN: &str = "a default";
const DEFAULTS: [(&str, &str); 4] = [
    ("*.sink.servlet.class", "org.apache.spark.metrics.sink.MetricsServlet"),
    ("*.sink.servlet.path", "/metrics/json"),
    ("master.sink.servlet.path", "/metrics/master/json"),
    ("applications.sink.servlet.path", "/metrics/applications/json"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Sink,
    Source,
}

impl Role {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Sink => "sink",
            Self::Source => "source",
        }
    }
}

/// A value, with the key as it was written and the place where it was.
#[derive(Clone, Debug)]
struct Setting {
    key: String,
    value: String,
    origin: String,
}

impl Setting {
    fn describe(&self, message: impl Display) -> String {
        format!("{} ({}): {message}", self.key.escape_debug(), self.origin)
    }
}

/// The options of one sink or source: the keys `<instance>.sink.<name>.<option>`.
#[derive(Clone, Debug)]
pub struct Section {
    pub(super) role: Role,
    name: String,
    settings: BTreeMap<String, Setting>,
}

impl Section {
    /// The name between `sink.` or `source.` and the option.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// An option's value.
    pub fn get(&self, option: &str) -> Option<&str> {
        self.settings.get(option).map(|setting| setting.value.as_str())
    }

    /// Every option and its value, sorted.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.iter().map(|(option, setting)| (option.as_str(), setting.value.as_str()))
    }

    /// An error that names the option's key and its file and line. If the option is not set, it
    /// names those of the class.
    pub fn error(&self, option: &str, message: impl Display) -> Error {
        Error::new(ErrorKind::InvalidOption, self.describe(option, message))
    }

    pub(super) fn describe(&self, option: &str, message: impl Display) -> String {
        let setting = self.settings.get(option).or_else(|| self.settings.get("class"));
        setting.map_or_else(|| message.to_string(), |setting| setting.describe(&message))
    }

    /// The value of an option that has no default.
    pub(super) fn required(&self, option: &str) -> Result<&str> {
        let (role, name) = (self.role.word(), &self.name);
        let missing = format_args!("this {role} also needs a value for {role}.{name}.{option}");
        self.get(option)
            .filter(|value| !value.is_empty())
            .ok_or_else(|| self.error(option, missing))
    }

    /// The entry of `choices` that an option names in any letter case, or else the first.
    pub(super) fn choice<T: Copy>(&self, option: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.get(option).unwrap_or(choices[0].0);
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            self.error(option, format_args!("{text:?} is not one of {}", names.join(", ")))
        })
    }

    /// Whether the user wrote none of this section's keys.
    pub(super) fn is_default(&self) -> bool {
        self.settings.values().all(|setting| setting.origin == DEFAULT_ORIGIN)
    }
}

/// What applies to one instance.
pub(super) struct Config {
    pub sections: Vec<Section>,
    pub warnings: Vec<String>,
}

impl Config {
    pub(super) fn resolve(instance: &str, options: &Options) -> Result<Self> {
        let mut warnings = Vec::new();
        let mut written = layers(options, &mut warnings)?;
        // Later entries win, so the instance's own go after those for every instance.
        written.sort_by_key(|setting| !setting.key.starts_with("*."));

        let mut sections = BTreeMap::new();
        for setting in written {
            let Some((owner, role, name, option)) = split(&setting.key) else {
                let shape =
                    "ignored; a key is INSTANCE.sink.NAME.OPTION or INSTANCE.source.NAME.OPTION";
                warnings.push(setting.describe(shape));
                continue;
            };
            if owner == "*" || owner == instance {
                let new = || Section { role, name: name.to_owned(), settings: BTreeMap::new() };
                let section = sections.entry((role, name.to_owned())).or_insert_with(new);
                section.settings.insert(option.to_owned(), setting);
            } else if owner.eq_ignore_ascii_case(instance) {
                warnings.push(
                    setting
                        .describe(format_args!("ignored; this instance is spelled {instance:?}")),
                );
            }
        }
        Ok(Self { sections: sections.into_values().collect(), warnings })
    }

    /// The keys without their instance, and their values.
    pub(super) fn entries(&self) -> BTreeMap<String, String> {
        let mut entries = BTreeMap::new();
        for section in &self.sections {
            for (option, value) in section.options() {
                let key = format!("{}.{}.{option}", section.role.word(), section.name);
                entries.insert(key, value.to_owned());
            }
        }
        entries
    }
}

/// Every setting, for any instance, from the lowest layer to the highest.
fn layers(options: &Options, warnings: &mut Vec<String>) -> Result<Vec<Setting>> {
    let setting = |key: &str, value: &str, origin: String| Setting {
        key: key.to_owned(),
        value: value.trim().to_owned(),
        origin,
    };
    let mut written =
        DEFAULTS.map(|(key, value)| setting(key, value, DEFAULT_ORIGIN.into())).to_vec();
    if let Some(file) = options.text(METRICS_FILE) {
        let mut seen = BTreeMap::new();
        for property in &properties::read(Path::new(file))? {
            let entry =
                setting(&property.key, &property.value, format!("{file}, line {}", property.line));
            if let Some(earlier) = seen.insert(&property.key, property)
                && earlier.value != property.value
            {
                warnings.push(
                    entry.describe(format_args!("replaces the value on line {}", earlier.line)),
                );
            }
            written.push(entry);
        }
    }
    for (option, value) in options.pairs() {
        if let Some(key) = option.strip_prefix(METRICS_KEY_PREFIX) {
            written.push(setting(key, value, format!("option {}", option.escape_debug())));
        }
    }
    Ok(written)
}

/// Splits a key into its instance, role, name and option. Only the name may contain dots.
fn split(key: &str) -> Option<(&str, Role, &str, &str)> {
    let (instance, rest) = key.split_once('.')?;
    let (word, rest) = rest.split_once('.')?;
    let role = [Role::Sink, Role::Source].into_iter().find(|role| role.word() == word)?;
    let (name, option) = rest.rsplit_once('.')?;
    let well_formed =
        (instance == "*" || is_instance(instance)) && !name.is_empty() && !option.is_empty();
    well_formed.then_some((instance, role, name, option))
}

pub(super) fn is_instance(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
}
