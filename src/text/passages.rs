//! Cuts a long text into parts, so that all of it has a vector.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use text_splitter::{ChunkConfig, ChunkSizer, MarkdownSplitter, TextSplitter};

/// A passage ends at the largest break that gives it this many bytes. The built-in model reads
/// about 1,000 bytes of English, but the vector of that much says little of any one sentence.
const BYTES: std::ops::RangeInclusive<usize> = 300..=600;

/// The most that a passage spends on its headings. The outer ones are dropped first.
const HEADING_BYTES: usize = 200;

/// In scripts where a character is a token, it also takes several bytes.
struct Bytes;

impl ChunkSizer for Bytes {
    fn size(&self, chunk: &str) -> usize {
        chunk.len()
    }
}

/// Whether a text is more than one passage.
pub fn is_long(text: &str) -> bool {
    text.trim().len() > *BYTES.end()
}

/// The text's passages, in order. A short text is its own only passage.
pub fn passages(text: &str) -> Vec<&str> {
    if !is_long(text) {
        return vec![text];
    }
    let splitter = TextSplitter::new(ChunkConfig::new(BYTES).with_sizer(Bytes));
    splitter.chunks(text).collect()
}

/// A document's passages, in order. Each begins with the headings that it is under, and is not [`is_long`].
/// Sections are cut apart first, so a change in one leaves the passages of the others as they were.
pub fn passages_of_document(text: &str) -> Vec<String> {
    let (mut passages, mut headings, mut start) = (Vec::new(), Vec::<(usize, String)>::new(), 0);
    let (mut depth, mut title) = (0, None);
    for (event, range) in Parser::new_ext(
        text,
        Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS,
    )
    .into_offset_iter()
    {
        match &event {
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                let (body, level) = (&text[start..range.start], *level as usize);
                // A heading with nothing under it would otherwise be lost.
                if !body.trim().is_empty()
                    || headings.last().is_some_and(|(above, _)| *above >= level)
                {
                    cut(&headings, body, &mut passages);
                }
                headings.retain(|(above, _)| *above < level);
                (title, start) = (Some((level, String::new())), range.end);
            }
            Event::Text(words) | Event::Code(words) => title
                .iter_mut()
                .for_each(|(_, title)| title.push_str(words)),
            Event::SoftBreak => title.iter_mut().for_each(|(_, title)| title.push(' ')),
            Event::End(TagEnd::Heading(_)) => match title.take() {
                // Too long to stand above each passage, it is text like any other.
                Some((_, title)) if title.len() > HEADING_BYTES / 2 => start = range.start,
                title => headings.extend(title),
            },
            _ => {}
        }
        depth +=
            i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    cut(&headings, &text[start..], &mut passages);
    passages
}

fn cut(headings: &[(usize, String)], body: &str, passages: &mut Vec<String>) {
    let titles = Vec::from_iter(
        headings
            .iter()
            .map(|(_, title)| title.trim())
            .filter(|title| !title.is_empty()),
    );
    let path = (0..titles.len())
        .map(|outer| titles[outer..].join(" > "))
        .find(|path| path.len() <= HEADING_BYTES)
        .unwrap_or_default();
    if body.trim().is_empty() {
        return passages.extend(Some(path).filter(|path| !path.is_empty()));
    }
    let above = if path.is_empty() { path } else { path + "\n\n" };
    let config = ChunkConfig::new(*BYTES.start()..=BYTES.end() - above.len()).with_sizer(Bytes);
    passages.extend(
        MarkdownSplitter::new(config)
            .chunks(body)
            .map(|chunk| format!("{above}{chunk}")),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_passage_knows_its_headings() {
        let text = "Before.\n\n# Runbook\n\n## The `db`\n\nRestart it.\n\n```\n# no heading\n```\n\n## Empty\n\nSetext\n------\n\nLast.\n";
        assert_eq!(
            passages_of_document(text),
            [
                "Before.",
                "Runbook > The db\n\nRestart it.\n\n```\n# no heading\n```",
                "Runbook > Empty",
                "Runbook > Setext\n\nLast."
            ]
        );
    }

    #[test]
    fn no_word_is_lost_and_no_passage_is_long() {
        let mut random = fastrand::Rng::with_seed(1);
        let between = [
            " ",
            " ",
            " ",
            " ",
            " ",
            " ",
            ". ",
            "\n",
            "\n\n",
            "\n\n# ",
            "\n\n### ",
            "\n- ",
            "\n> ",
            "\n```\n",
            " | ",
            " 日本語 ",
            "\n---\n",
        ];
        for _ in 0..300 {
            let (kinds, words) = (random.usize(1..=between.len()), random.usize(1..600));
            let text = String::from_iter(
                (0..words).map(|n| format!("w{n}x{}", between[random.usize(..kinds)])),
            );
            let passages = passages_of_document(&text);
            assert!(
                passages
                    .iter()
                    .all(|passage| !is_long(passage) && !passage.trim().is_empty()),
                "{text}"
            );
            let all = passages.concat();
            assert!(
                (0..words).all(|n| all.contains(&format!("w{n}x"))),
                "{text}"
            );
        }
    }
}
