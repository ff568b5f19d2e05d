//! Makes `include/cutdeck.h`: `outline.h`, filled with cbindgen's declarations and the function table.
//! With `--write` it saves the header. Otherwise it fails if the saved one differs.

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::path::Path;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// One constant, type or function, with its comment.
struct Declaration {
    name: String,
    text: String,
    /// For a function: its prototype, on one line.
    prototype: Option<String>,
}

fn main() -> Result<()> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = here.join("../..");
    let mut declarations = declarations(&run_cbindgen(here, &root)?)?;
    let table = table(&declarations, &fs::read_to_string(root.join("src/ffi/api.rs"))?)?;
    declarations.push(Declaration { name: "table".into(), text: table, prototype: None });
    let header = fill(&fs::read_to_string(here.join("outline.h"))?, &declarations)?;

    let saved = root.join("include/cutdeck.h");
    if std::env::args().any(|argument| argument == "--write") {
        fs::write(saved, header)?;
    } else if fs::read_to_string(saved)? != header {
        return Err("include/cutdeck.h is out of date: run make header".into());
    }
    Ok(())
}

fn run_cbindgen(here: &Path, root: &Path) -> Result<String> {
    let mut output = Vec::new();
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(here.join("cbindgen.toml"))?)
        .with_src(root.join("src/ffi/mod.rs"))
        .generate()?
        .write(&mut output);
    let mut output = String::from_utf8(output)?;
    // Rust takes objects by shared reference, since they lock themselves, but to C they are not constant.
    let opaque = output.lines().filter_map(|line| {
        line.strip_prefix("typedef struct ")?.strip_suffix(';')?.split_once(' ')
    });
    let objects: Vec<_> = opaque
        .filter(|(name, _)| !["cutdeck_error", "cutdeck_api"].contains(name))
        .map(|(name, _)| format!("struct {name} *"))
        .collect();
    for object in objects {
        output = output.replace(&format!("const {object}"), &object);
    }
    Ok(output)
}

/// Splits cbindgen's output, which has a blank line after each declaration.
fn declarations(output: &str) -> Result<Vec<Declaration>> {
    let parse = |text: &str| {
        let code = text.lines().filter(|line| !line.starts_with("//"));
        let code = code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        let is_function = !code.starts_with("typedef") && !code.starts_with('#');
        let head = if is_function { code.split('(').next()? } else { &code };
        let words = head.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let mut names = words.filter(|word| word.to_lowercase().starts_with("cutdeck_"));
        // A function's name follows its result type, which may be one of ours.
        let name = if is_function { names.next_back() } else { names.next() }?.to_owned();
        Some(Declaration { name, text: text.into(), prototype: is_function.then_some(code) })
    };
    let texts = output.trim().split("\n\n");
    texts.map(|text| parse(text).ok_or(format!("no name in: {text}").into())).collect()
}

/// The definition of `struct cutdeck_api`, with a member for each line of `table!` in `api_source`.
fn table(declarations: &[Declaration], api_source: &str) -> Result<String> {
    let mut functions: HashMap<_, _> = declarations
        .iter()
        .filter_map(|each| Some((each.name.strip_prefix("cutdeck_")?, each.prototype.as_ref()?)))
        .collect();
    functions.remove("get_api");
    let slots =
        api_source.lines().skip_while(|line| *line != "table! {").take_while(|line| *line != "}");
    let mut table = String::from("struct cutdeck_api {\n");
    for name in slots.filter_map(|slot| slot.split_once("::cutdeck_")?.1.strip_suffix(',')) {
        let prototype = functions.remove(name).ok_or(format!("no function for the slot {name}"))?;
        let member = prototype.replacen(&format!("cutdeck_{name}("), &format!("(*{name})("), 1);
        table += &format!("    {member}\n");
    }
    match functions.keys().min() {
        Some(name) => Err(format!("append cutdeck_{name} to the table in src/ffi/api.rs").into()),
        None => Ok(table + "};"),
    }
}

/// Replaces each line `@ NAME PREFIX* ...` of the outline by those declarations. A prefix takes those
/// that no name or longer prefix does, in the order of the Rust source.
fn fill(outline: &str, declarations: &[Declaration]) -> Result<String> {
    let patterns = |line| str::strip_prefix(line, "@ ").map(str::split_whitespace);
    let mut placed: HashMap<&str, Vec<&str>> = HashMap::new();
    for Declaration { name, text, .. } in declarations {
        let takes = |pattern: &&str| {
            pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
        };
        let candidates = outline.lines().filter_map(patterns).flatten().filter(takes);
        let pattern = candidates.max_by_key(|pattern| (pattern == name, pattern.len()));
        let pattern = pattern.ok_or(format!("give {name} a place in tools/header/outline.h"))?;
        placed.entry(pattern).or_default().push(text);
    }
    let mut header = String::new();
    for line in outline.lines() {
        let Some(patterns) = patterns(line) else {
            header += &format!("{line}\n");
            continue;
        };
        let mut texts = Vec::new();
        for pattern in patterns {
            texts.extend(placed.remove(pattern).ok_or(format!("nothing is left for {pattern}"))?);
        }
        header += &format!("{}\n", texts.join("\n\n"));
    }
    Ok(header)
}
