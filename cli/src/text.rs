//! Text that comes from the command line, and text that goes to a terminal.

use anyhow::{Context, Result};

/// The key and value of a `--conf`. An error does not repeat it, as it may be a secret.
pub fn setting(pair: &str) -> Result<(&str, &str)> {
    pair.split_once('=').context("a --conf is not KEY=VALUE")
}

/// Escapes what would end a line or steer a terminal.
pub fn one_line(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}
