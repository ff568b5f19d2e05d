//! Prints `cutdeck.h`: cbindgen's output, and the function table made from its prototypes.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml"))?;
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(root.join("src/ffi/mod.rs"))
        .generate()?
        .write(&mut header);
    let mut header = String::from_utf8(header)?;
    // Rust takes objects by shared reference, since they lock themselves, but to C they are not constant.
    let opaque = header.lines().filter_map(|line| {
        line.strip_prefix("typedef struct ")?.strip_suffix(';')?.split_once(' ')
    });
    let objects: Vec<_> = opaque.map(|(name, _)| format!("struct {name} *")).collect();
    for object in objects.iter().filter(|name| !name.contains("_error ") && !name.contains("_api "))
    {
        header = header.replace(&format!("const {object}"), object);
    }
    let table = table(&header, &std::fs::read_to_string(root.join("src/ffi/api.rs"))?)?;
    let (functions, end) =
        header.rsplit_once("#ifdef __cplusplus").ok_or("the header has no C++ guard")?;
    print!("{functions}{table}#ifdef __cplusplus{end}");
    Ok(())
}

/// The definition of `struct cutdeck_api`, with a member for each line of `table!` in `api_source`.
fn table(header: &str, api_source: &str) -> Result<String, Box<dyn Error>> {
    let slots =
        api_source.lines().skip_while(|line| *line != "table! {").take_while(|line| *line != "}");
    let mut table = String::from(
        "// Every function but cutdeck_get_api, without its prefix. Later versions append more.\nstruct cutdeck_api {\n",
    );
    let mut count = 0;
    for name in slots.filter_map(|slot| slot.split_once("::cutdeck_")?.1.strip_suffix(',')) {
        let call = format!("cutdeck_{name}(");
        let line =
            header.lines().find(|line| !line.starts_with(['/', ' ']) && line.contains(&call));
        let line = line.ok_or_else(|| format!("the header has no {call})"))?;
        let prototype =
            header[header.find(line).unwrap_or(0)..].split_inclusive(';').next().unwrap_or(line);
        let words: Vec<_> = prototype.split_whitespace().collect();
        writeln!(table, "    {}", words.join(" ").replacen(&call, &format!("(*{name})("), 1))?;
        count += 1;
    }
    let functions = header.split("extern \"C\" {").nth(1).unwrap_or_default();
    let exports =
        functions.lines().filter(|line| !line.starts_with('/') && line.ends_with(");")).count();
    if exports != count + 1 {
        return Err(format!(
            "the header has {exports} functions, but the table has {count} and cutdeck_get_api"
        )
        .into());
    }
    Ok(table
        + "};\n\n// The type of cutdeck_get_api, for the result of dlsym.\ntypedef const struct cutdeck_api *(*cutdeck_get_api_fn)(uint32_t version);\n\n")
}
