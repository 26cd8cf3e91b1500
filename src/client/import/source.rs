//! Reads the input on a thread of its own, a little ahead of the requests.

use super::messages::{self, Chat};
use std::{
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use super::{
    fields::Fields,
    input::Input,
    mem0,
    records::{Frame, Record},
};

/// Far more than the largest memory takes, even with every character escaped.
pub const MAX_ENTRY_BYTES: usize = 1 << 20;
/// Enough of the input to tell its format.
const START_BYTES: u64 = 1024;
const ROW: &str = "row";
pub const FORMATS: &str = "import reads JSON Lines of RememberInput (each with \"content\"), OpenAI-style messages, Markdown and text files, a memward export, and the output of mem0's get_all (rows with \"memory\")";

/// Where in the input something is: a line, or a row of one JSON document.
#[derive(Clone, Copy)]
pub struct Location {
    unit: &'static str,
    number: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.unit, self.number)
    }
}

/// Something to import.
pub enum Entry {
    Input(Input),
    Mem0 { input: Input, agent: Option<String> },
    Record(Record),
}

/// An entry, where it was, and how many bytes it took there.
pub struct Line<T = Entry> {
    pub location: Location,
    pub bytes: usize,
    pub entry: T,
}

/// The entries in order. An error is the last item.
pub type Lines = mpsc::Receiver<Result<Line>>;

/// A file, with its size unless it is a pipe.
pub(super) fn file(path: &Path) -> Result<(File, Option<u64>)> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let about = file.metadata()?;
    if about.is_dir() {
        bail!("{} is a folder; give a file", path.display());
    }
    Ok((file, about.is_file().then_some(about.len())))
}

pub(super) fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// Whether a line is in a format that import knows.
pub(super) fn is_entry(json: &str) -> bool {
    Fields::parse(json).is_ok_and(|fields| {
        ["content", "memory", "version", "messages", "role"]
            .iter()
            .any(|name| fields.has(name))
    })
}

/// Starts reading a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<(Lines, ProgressBar)> {
    let (bytes, size): (Box<dyn Read + Send>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), None)
    } else {
        let (file, size) = file(path)?;
        (Box::new(file), size)
    };
    let (bar, template) = match size {
        Some(size) => (
            ProgressBar::new(size),
            "{wide_bar} {percent}% {msg}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{spinner} {msg}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?);
    let text = decoded(bar.wrap_read(bytes));
    let (sender, lines) = mpsc::channel(128);
    let chat = Chat::of_file(
        path.file_name()
            .and_then(|name| name.to_str())
            .filter(|name| *name != "-"),
    );
    // Not one of the runtime's threads: it would wait for a read of standard input at exit.
    std::thread::spawn(move || {
        let mut reader = Reader {
            sender,
            frame: Frame::default(),
            chat,
            is_one_object: false,
            is_recognised: false,
        };
        if let Err(error) = reader.read(text) {
            let _ = reader.sender.blocking_send(Err(error));
        }
    });
    Ok((lines, bar))
}

struct Reader {
    sender: mpsc::Sender<Result<Line>>,
    frame: Frame,
    chat: Chat,
    /// The whole input is one conversation.
    is_one_object: bool,
    /// Whether an entry has shown the input to be in a known format.
    is_recognised: bool,
}

impl Reader {
    fn read(&mut self, mut text: impl Read) -> Result<()> {
        let mut start = Vec::new();
        text.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        // This is also what an export leaves if it fails before its first page.
        if start.is_empty() {
            eprintln!("note: the input is empty");
        }
        if start.contains(&0) {
            bail!(
                "the input is not text in UTF-8, or in UTF-16 with a byte-order mark; if it is compressed, pipe it in unpacked"
            );
        }
        let text = BufReader::new(start.as_slice().chain(text));
        if mem0::begins_document(&start) {
            let mut number = 0;
            mem0::read(text, &mut |row| {
                number += 1;
                self.pass_on(Location { unit: ROW, number }, row.as_bytes())
            })?;
        } else if messages::begins_document(&start) {
            self.is_one_object = true;
            let mut whole = Vec::new();
            text.take(MAX_ENTRY_BYTES as u64 + 1)
                .read_to_end(&mut whole)?;
            self.pass_on(
                Location {
                    unit: "line",
                    number: 1,
                },
                &whole,
            )?;
        } else {
            self.read_lines(text)?;
        }
        self.frame.finish()
    }

    fn read_lines(&mut self, mut text: impl BufRead) -> Result<()> {
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            if text
                .by_ref()
                .take(MAX_ENTRY_BYTES as u64 + 1)
                .read_until(b'\n', &mut line)?
                == 0
            {
                break;
            }
            self.pass_on(
                Location {
                    unit: "line",
                    number,
                },
                &line,
            )?;
        }
        Ok(())
    }

    fn pass_on(&mut self, location: Location, json: &[u8]) -> Result<()> {
        let entries = self.parse(location, json).context(location)?;
        let bytes = json.len() / entries.len().max(1);
        entries.into_iter().try_for_each(|entry| {
            self.sender
                .blocking_send(Ok(Line {
                    location,
                    bytes,
                    entry,
                }))
                .map_err(|_| anyhow!("the import has stopped"))
        })
    }

    fn parse(&mut self, location: Location, json: &[u8]) -> Result<Vec<Entry>> {
        if json.len() > MAX_ENTRY_BYTES {
            bail!("longer than {MAX_ENTRY_BYTES} bytes");
        }
        let json = std::str::from_utf8(json)
            .ok()
            .context("not valid UTF-8; save the file as UTF-8")?;
        // Files that were joined with `cat` keep their byte-order marks.
        let json = json.trim_start_matches('\u{feff}').trim_end();
        if json.is_empty() {
            return Ok(Vec::new());
        }
        let fields = Fields::parse(json);
        self.is_recognised = self.is_recognised || is_entry(json);
        if !self.is_recognised {
            let cause = fields
                .err()
                .map_or("has neither content nor memory".into(), |error| {
                    error.to_string()
                });
            bail!("{cause}; {FORMATS}");
        }
        let fields = fields?;
        Ok(if fields.has("version") && fields.has("type") {
            Vec::from_iter(self.frame.read(fields)?.map(Entry::Record))
        } else if fields.has("messages") {
            messages::conversation(fields, self.chat.session().filter(|_| self.is_one_object))?
                .into_iter()
                .map(Entry::Input)
                .collect()
        } else if fields.has("role") && !fields.has("memory") && !Input::is_meant(&fields) {
            Vec::from_iter(self.chat.message(fields)?.map(Entry::Input))
        } else if (location.unit == ROW || fields.has("memory")) && !fields.has("content") {
            vec![mem0::row(fields)?]
        } else {
            vec![Entry::Input(Input::read(fields)?)]
        })
    }
}
