//! Holds `src/` to the layout in `docs/architecture.md`.

use std::{fs, path::Path};

use regex::Regex;

/// Each source file's path under `src/`, its top module, and its code without comments.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().display().to_string();
            let module = name.split(['/', '.']).next().unwrap().to_owned();
            let text = fs::read_to_string(&path).unwrap();
            let code = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            found.push((name, module, Vec::from_iter(code).join("\n")));
        }
    }
    found.retain(|(_, module, _)| module != "lib" && module != "main");
    found
}

/// The line of the manual's layout that a module is on, from the top.
fn line_of(module: &str) -> usize {
    let manual = include_str!("../../docs/architecture.md");
    let layout = manual
        .split_once("## Layout")
        .unwrap()
        .1
        .split("```")
        .nth(1)
        .unwrap();
    let names = |line: &str| {
        line.split("  ")
            .next()
            .unwrap()
            .split(' ')
            .any(|name| name == module)
    };
    layout
        .lines()
        .position(names)
        .unwrap_or_else(|| panic!("the layout lacks `{module}`"))
}

/// The top modules that paths from `crate::` lead into.
fn used_modules(code: &str) -> Vec<&str> {
    let mut used = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![usize::from(rest.starts_with('{'))]);
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, ',') => starts.push(at + 1),
                _ => {}
            }
        }
        let name = |start: usize| {
            rest[start..]
                .trim_start()
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
        };
        used.extend(
            starts
                .into_iter()
                .filter_map(name)
                .filter(|name| !name.is_empty()),
        );
    }
    used
}

#[test]
fn paths_are_read_in_every_form() {
    let code = "use crate::{a::{x, y},\n b, c::z,\n}; fn f() { crate::d::g(1, e) }";
    assert_eq!(used_modules(code), ["a", "b", "c", "d"]);
}

#[test]
fn a_module_uses_only_those_on_lower_lines() {
    for (file, module, code) in sources() {
        for used in used_modules(&code) {
            assert!(
                used == module || line_of(used) > line_of(&module),
                "{file} uses `{used}`"
            );
        }
        // A path could also leave its module by climbing.
        let depth = file.trim_end_matches("/mod.rs").matches('/').count();
        let own_code = code.split("mod tests {").next().unwrap();
        assert!(
            !own_code.contains(&"super::".repeat(depth + 1)),
            "{file} climbs out of its module"
        );
    }
}

/// The files in which `pattern` occurs.
fn files_with(pattern: &str) -> impl Iterator<Item = String> {
    let pattern = Regex::new(pattern).unwrap();
    sources()
        .into_iter()
        .filter(move |(.., code)| pattern.is_match(code))
        .map(|(file, ..)| file)
}

#[test]
fn graphql_types_stay_out_of_the_use_cases() {
    for file in files_with("async_graphql") {
        let is_a_face = file.starts_with("graphql/") || file.starts_with("http/");
        assert!(is_a_face || file == "request/loader.rs", "{file}");
    }
}

/// The compiler keeps a resolver out of a permit. This keeps it from declaring one of its own.
#[test]
fn resolvers_name_nothing_that_reaches_data() {
    let unchecked =
        r"\b(Snapshot|Caller|Tenancy|TenantCtx|Tx|WriteTx|sea_orm|sqlx)\b|permits!|Permit for";
    let in_resolvers = files_with(unchecked).filter(|file| {
        ["graphql/", "mcp/", "mem0/"]
            .iter()
            .any(|face| file.starts_with(face))
    });
    assert_eq!(Vec::from_iter(in_resolvers), [""; 0]);
}

#[test]
fn planner_hints_are_written_in_one_place() {
    let hints = files_with(r"OFFSET 0|> '-infinity'|revision > 0|id \+ 0|xid > '0'");
    assert_eq!(Vec::from_iter(hints), ["entity/hint.rs"]);
}
