//! Turns a configuration into the sinks and sources that it names, and finds all its mistakes.
//! Making a built-in sink touches no file or socket, so a plan also serves as a check.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::metrics::Registry;
use crate::metrics::config::{Config, Role, Section};
#[cfg(feature = "net")]
use crate::metrics::sinks::servlets::Servlet;
use crate::metrics::sinks::{self, Sink};

const SPARK_SINKS: &str = "org.apache.spark.metrics.sink.";
const JVM_SOURCE: &str = "org.apache.spark.metrics.source.JvmSource";
const NANOSECONDS_PER_UNIT: [(&str, u64); 7] = [
    ("seconds", 1_000_000_000),
    ("minutes", 60_000_000_000),
    ("hours", 3_600_000_000_000),
    ("days", 86_400_000_000_000),
    ("milliseconds", 1_000_000),
    ("microseconds", 1_000),
    ("nanoseconds", 1),
];

pub(super) type SinkFactory = Arc<dyn Fn(&Section) -> Result<Box<dyn Sink>> + Send + Sync>;
pub(super) type SourceFactory = Arc<dyn Fn(&Section) -> Result<Registry> + Send + Sync>;

/// The classes that the host has defined.
#[derive(Clone, Default)]
pub(super) struct Classes {
    pub sinks: BTreeMap<String, SinkFactory>,
    pub sources: BTreeMap<String, SourceFactory>,
}

/// The mistakes in a metrics configuration. Each names its key and where that was written.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// What stops the metrics system from starting.
    pub errors: Vec<Error>,
    /// What is skipped.
    pub warnings: Vec<String>,
}

pub(super) struct PlannedSink {
    pub section: Section,
    pub period: Duration,
    pub make: SinkFactory,
}

#[derive(Default)]
pub(super) struct Plan {
    pub sinks: Vec<PlannedSink>,
    pub sources: Vec<(Section, SourceFactory)>,
    #[cfg(feature = "net")]
    pub servlets: Vec<Servlet>,
    pub findings: Findings,
}

impl Plan {
    pub(super) fn new(config: &Config, classes: &Classes) -> Self {
        let mut plan = Self::default();
        plan.findings.warnings.clone_from(&config.warnings);
        for section in &config.sections {
            let (role, name) = (section.role, section.name());
            match (section.get("class").filter(|class| !class.is_empty()), role) {
                (Some(class), Role::Sink) => {
                    let errors = plan.add_sink(section, class, classes).err();
                    plan.findings.errors.extend(errors);
                }
                (Some(class), Role::Source) => plan.add_source(section, class, classes),
                (None, _) => {
                    let option = section.options().next().map_or("class", |(option, _)| option);
                    let message = format!(
                        "the {} {name:?} has no class for this instance, and is skipped",
                        role.word()
                    );
                    plan.warn(section, option, &message);
                }
            }
        }
        plan
    }

    fn add_source(&mut self, section: &Section, class: &str, classes: &Classes) {
        match classes.sources.get(class) {
            Some(make) => self.sources.push((section.clone(), make.clone())),
            None if class == JVM_SOURCE => self.skip_jvm_class(section, class),
            None => {
                self.warn(section, "class", &format!("unknown source class {class:?}, skipped"))
            }
        }
    }

    fn add_sink(&mut self, section: &Section, class: &str, classes: &Classes) -> Result<()> {
        let make = match (classes.sinks.get(class), class.strip_prefix(SPARK_SINKS)) {
            (Some(make), _) => make.clone(),
            (None, Some("JmxSink")) => {
                self.skip_jvm_class(section, class);
                return Ok(());
            }
            (None, Some(short @ ("MetricsServlet" | "PrometheusServlet"))) => {
                return self.add_servlet(section, short == "PrometheusServlet");
            }
            (None, short) => {
                let found = sinks::BUILT_IN.iter().find(|sink| Some(sink.class) == short);
                let built_in = found.ok_or_else(|| unknown_sink(section, class, classes))?;
                self.warn_of_other_options(
                    section,
                    &[&["period", "unit"], built_in.options].concat(),
                );
                self.findings.errors.extend((built_in.make)(section).err());
                Arc::new(built_in.make)
            }
        };
        self.sinks.push(PlannedSink { section: section.clone(), period: period(section)?, make });
        Ok(())
    }

    #[cfg(feature = "net")]
    fn add_servlet(&mut self, section: &Section, prometheus: bool) -> Result<()> {
        self.warn_of_other_options(
            section,
            if prometheus { &["path"] } else { &["path", "sample"] },
        );
        let servlet = Servlet::new(section, prometheus, &self.servlets)?;
        self.servlets.push(servlet);
        Ok(())
    }

    #[cfg(not(feature = "net"))]
    fn add_servlet(&mut self, section: &Section, _prometheus: bool) -> Result<()> {
        if section.is_default() {
            return Ok(());
        }
        let message = section.describe("class", "servlets need a build with the net feature");
        Err(Error::new(crate::error::ErrorKind::Unsupported, message))
    }

    fn skip_jvm_class(&mut self, section: &Section, class: &str) {
        self.warn(section, "class", &format!("{class} needs a JVM, and is skipped"));
    }

    fn warn_of_other_options(&mut self, section: &Section, known: &[&str]) {
        for (option, _) in section.options() {
            if option != "class" && !known.contains(&option) {
                self.warn(
                    section,
                    option,
                    &format!("ignored; this sink's options are {}", known.join(", ")),
                );
            }
        }
    }

    fn warn(&mut self, section: &Section, option: &str, message: &str) {
        self.findings.warnings.push(section.describe(option, message));
    }
}

fn unknown_sink(section: &Section, class: &str, classes: &Classes) -> Error {
    let spark: Vec<&str> = (sinks::BUILT_IN.iter().map(|sink| sink.class))
        .chain(["JmxSink", "MetricsServlet", "PrometheusServlet"])
        .collect();
    let host: String = classes.sinks.keys().map(|class| format!(", {class}")).collect();
    let known = format!("{SPARK_SINKS}{{{}}}{host}", spark.join(","));
    section.error("class", format_args!("unknown sink class {class:?}; the classes are {known}"))
}

fn period(section: &Section) -> Result<Duration> {
    let unit = Duration::from_nanos(section.choice("unit", &NANOSECONDS_PER_UNIT)?);
    let text = section.get("period").unwrap_or("10");
    let count: u32 = text.parse().map_err(|_| {
        section.error(
            "period",
            format_args!("{text:?} is not a positive whole number; the unit has its own key"),
        )
    })?;
    let period = unit * count;
    if period < Duration::from_secs(1) {
        let option = if section.get("period").is_some() { "period" } else { "unit" };
        return Err(
            section.error(option, format_args!("the period, {period:?}, is less than one second"))
        );
    }
    Ok(period)
}
