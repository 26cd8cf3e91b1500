//! Builds the playground with npm, and lists its files for `src/http/playground.rs` to embed.
//!
//! All the work is done in `OUT_DIR`: cargo forbids a build to change its own sources.

use std::{
    env, fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const SETTING: &str = "MEMWARD_PLAYGROUND";
/// All that the bundle is made from. Generated types are erased from it, so `schema/` is not.
const INPUTS: [&str; 6] = [
    "index.html",
    "package.json",
    "package-lock.json",
    "src",
    "tsconfig.json",
    "vite.config.ts",
];

fn main() -> io::Result<()> {
    // The folder is compiled in whole, and only this tells cargo of a file that is added to it.
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-env-changed={SETTING}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let files = match env::var(SETTING).unwrap_or_default().as_str() {
        "stock" => Vec::new(),
        "required" => bundle(&out).unwrap_or_else(|error| {
            report("error", &format!("cannot build the playground: {error}"));
            Vec::new()
        }),
        "" if npm(&out, &["--version"]).is_err_and(|e| e.kind() == ErrorKind::NotFound) => {
            Vec::new()
        }
        "" => bundle(&out).unwrap_or_else(|error| {
            let outcome = "/playground will be the stock GraphiQL page";
            report("warning", &format!("{outcome}, because {error}"));
            Vec::new()
        }),
        other => {
            let choices = "use `stock` or `required`, or leave it unset";
            report("error", &format!("{SETTING} is `{other}`: {choices}"));
            Vec::new()
        }
    };
    let rows: String = files
        .iter()
        .map(|(name, path)| format!("({name:?}, include_bytes!({path:?})),\n"))
        .collect();
    fs::write(out.join("playground.rs"), format!("&[{rows}]"))
}

/// Returns each built file's name and path.
fn bundle(out: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let work = out.join("playground");
    for input in INPUTS {
        println!("cargo::rerun-if-changed=playground/{input}");
    }
    if work.join("src").exists() {
        fs::remove_dir_all(work.join("src"))?;
    }
    fs::create_dir_all(&work)?;
    for input in INPUTS {
        copy(&Path::new("playground").join(input), &work.join(input))?;
    }

    // `npm ci` empties node_modules first, so an interrupted install leaves no stamp.
    let stamp = work.join("node_modules/.installed-lock");
    let lock = fs::read(work.join("package-lock.json"))?;
    if fs::read(&stamp).ok().as_ref() != Some(&lock) {
        let install = ["ci", "--omit=dev", "--ignore-scripts", "--no-audit"];
        npm(&work, &install)?;
        fs::write(stamp, lock)?;
    }
    npm(&work, &["run", "build"])?;

    let mut files = Vec::new();
    for entry in fs::read_dir(work.join("dist"))? {
        let entry = entry?;
        files.push((entry.file_name().to_string_lossy().into(), entry.path()));
    }
    files.sort();
    Ok(files)
}

fn npm(folder: &Path, args: &[&str]) -> io::Result<()> {
    let output = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" })
        .args(args)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| io::Error::new(error.kind(), format!("npm cannot be run: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = said.lines().collect();
    Err(io::Error::other(format!(
        "`npm {}` failed:\n{}",
        args.join(" "),
        lines[lines.len().saturating_sub(12)..].join("\n")
    )))
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        // Not `fs::copy`, which would carry over the permissions of a read-only source tree.
        return fs::write(to, fs::read(from)?);
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        copy(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}

/// Cargo reads one line to an instruction.
fn report(level: &str, message: &str) {
    for line in message.lines() {
        println!("cargo::{level}={line}");
    }
}
