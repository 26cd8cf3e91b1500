//! A Markdown or text file, which is put as one document.

use std::{io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{Options, source};
use crate::check;
use crate::text;
use crate::{client::Client, memory::documents::MAX_TEXT_BYTES};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    passage_count: usize,
}

/// A file's name and text.
pub struct Document {
    name: String,
    text: String,
}

impl Document {
    /// `None` unless the file's ending says that it is one.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        if !["md", "markdown", "txt"]
            .iter()
            .any(|known| ending == *known)
        {
            return Ok(None);
        }
        let (file, mut bytes) = (source::file(path)?.0, Vec::new());
        source::decoded(file)
            .take(MAX_TEXT_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() <= MAX_TEXT_BYTES,
            "a document may have {MAX_TEXT_BYTES} bytes of text; split this one"
        );
        let text = String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .context(
                "not text in UTF-8, or in UTF-16 with a byte-order mark; save the file as UTF-8",
            )?;
        // Stored as one text, a file of memories would lose whose each of them is.
        if source::is_entry(
            text.lines()
                .find(|line| !line.trim().is_empty())
                .unwrap_or_default(),
        ) {
            return Ok(None);
        }
        check::filled("the file", &text, MAX_TEXT_BYTES)?;
        // Files of one name in different folders must not replace each other.
        let here = std::env::current_dir()?;
        let whole = std::path::absolute(path)?;
        let name = whole
            .strip_prefix(here)
            .map_or(path.file_name().unwrap_or_default(), Path::as_os_str);
        Ok(Some(Self {
            name: name.to_string_lossy().into(),
            text,
        }))
    }

    fn account(&self, passages: usize) -> String {
        format!(
            "put {} as {passages} passage{}",
            self.name,
            if passages == 1 { "" } else { "s" }
        )
    }

    /// Returns the line that says what was done.
    pub async fn put(mut self, client: &Client, options: &Options) -> Result<String> {
        self.name = options.name.clone().unwrap_or(self.name);
        let Some(agent) = &options.agent else {
            bail!("a document names no agent; give one with --agent NAME")
        };
        if options.dry_run {
            return Ok(format!(
                "Dry run, nothing written: {}",
                self.account(text::passages_of_document(&self.text).len())
            ));
        }
        let mut input = json!({"agent": agent, "name": self.name, "text": self.text, "shared": options.share_unowned.then_some(true)});
        options
            .actor
            .iter()
            .for_each(|actor| input["actorId"] = actor.as_str().into());
        let put = "mutation($input: PutDocumentInput!) { result: putDocument(input: $input) { passageCount } }";
        match client
            .patient()
            .call::<Stored>(put, json!({"input": input}))
            .await
        {
            Err(failure) if failure.is("ACTOR_REQUIRED") => bail!(
                "this agent holds private memories; give --actor ID, or --share-unowned to show the document to all its users"
            ),
            stored => Ok(self.account(
                stored?
                    .context("the gateway stored no document")?
                    .passage_count,
            )),
        }
    }
}
