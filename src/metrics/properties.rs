//! Reads a Java properties file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use crate::error::{Error, ErrorKind, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// One `key=value`, without the spaces around either.
pub(super) struct Property {
    pub key: String,
    pub value: String,
    pub line: usize,
}

pub(super) fn read(path: &Path) -> Result<Vec<Property>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| {
            let tried = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
            Error::io("read the metrics file", &tried, cause)
        })?;
    let path = path.display();
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::limit(format_args!("the metrics file {path} is larger than 1 MiB")));
    }
    let invalid = |line: usize, cause: &str| {
        Error::new(ErrorKind::InvalidOption, format_args!("{path}, line {line}: {cause}"))
    };

    // Trimming keeps a continuation working when an editor leaves spaces after its backslash.
    let text = UTF_8.decode(&bytes).0.replace("\r\n", "\n");
    let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim).collect();
    let text = lines.join("\n") + "\n";

    let mut properties = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match parsed.map(|line| (line.line_number(), line.consume_content())) {
            Ok((_, LineContent::Comment(_))) => {}
            Ok((line, LineContent::KVPair(key, value))) => {
                if [&key, &value].iter().any(|text| text.contains(['\u{fffd}', '\0'])) {
                    return Err(invalid(line, "this is not UTF-8 text; save the file as UTF-8"));
                }
                properties.push(Property { key, value: value.trim().to_owned(), line });
            }
            Err(error) => {
                // The parser also reads escapes in comments, such as `# see C:\users`.
                let line = error.line_number().unwrap_or(1);
                if !lines.get(line - 1).is_some_and(|text| text.starts_with(['#', '!'])) {
                    return Err(invalid(
                        line,
                        r"a \u escape is malformed; write a backslash as \\",
                    ));
                }
            }
        }
    }
    Ok(properties)
}
