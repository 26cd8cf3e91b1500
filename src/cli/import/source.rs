//! Reads the input on a thread of its own, a little ahead of the requests.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use super::{fields::Fields, input::Input};

/// Far more than the largest memory takes, even with every character escaped.
const MAX_LINE_BYTES: usize = 1 << 20;

/// A memory, and where in the input it was.
pub struct Line {
    pub number: u64,
    pub bytes: usize,
    pub input: Input,
}

/// The lines in order. An error is the last item.
pub type Lines = mpsc::Receiver<Result<Line>>;

/// Starts reading a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<(Lines, ProgressBar)> {
    let (bytes, size): (Box<dyn Read + Send>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let about = file.metadata()?;
        if about.is_dir() {
            bail!("{} is a folder; give a file", path.display());
        }
        (Box::new(file), about.is_file().then_some(about.len()))
    };
    let (bar, template) = match size {
        Some(size) => (
            ProgressBar::new(size),
            "{wide_bar} {percent}% {msg}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{spinner} {msg}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?);
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bar.wrap_read(bytes));
    let (sender, lines) = mpsc::channel(16);
    // Not one of the runtime's threads: it would wait for a read of standard input at exit.
    std::thread::spawn(move || {
        if let Err(error) = read(BufReader::new(text), &sender) {
            let _ = sender.blocking_send(Err(error));
        }
    });
    Ok((lines, bar))
}

fn read(mut text: impl BufRead, sender: &mpsc::Sender<Result<Line>>) -> Result<()> {
    let mut buffer = Vec::new();
    for number in 1.. {
        let here = || format!("line {number}");
        buffer.clear();
        let bytes = text
            .by_ref()
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut buffer)
            .with_context(here)?;
        if bytes == 0 {
            break;
        }
        if let Some(input) = parse(&buffer).with_context(here)?
            && sender
                .blocking_send(Ok(Line {
                    number,
                    bytes,
                    input,
                }))
                .is_err()
        {
            break;
        }
    }
    Ok(())
}

fn parse(line: &[u8]) -> Result<Option<Input>> {
    if line.len() > MAX_LINE_BYTES {
        bail!("longer than {MAX_LINE_BYTES} bytes");
    }
    let line = std::str::from_utf8(line)
        .ok()
        .context("not valid UTF-8; save the file as UTF-8")?;
    // Files that were joined with `cat` keep their byte-order marks.
    let line = line.trim_start_matches('\u{feff}').trim_end();
    if line.is_empty() {
        Ok(None)
    } else {
        Input::read(Fields::parse(line)?).map(Some)
    }
}
