//! Checks on callers' text. Each error names the field, and never repeats its value.

use crate::error::{Code, Result};

/// The most bytes in a name or a tag.
pub const MAX_NAME_BYTES: usize = 256;

/// Text that Postgres can store, no longer than `max_bytes`.
pub fn storable(field: &str, text: &str, max_bytes: usize) -> Result<()> {
    no_longer(field, text, max_bytes)?;
    if text.contains('\0') {
        return Err(Code::BadInput.error(format!("{field}: must not contain a NUL character")));
    }
    Ok(())
}

/// Text no longer than `max_bytes`.
pub fn no_longer(field: &str, text: &str, max_bytes: usize) -> Result<()> {
    if text.len() > max_bytes {
        return Err(Code::LimitExceeded.error(format!("{field}: longer than {max_bytes} bytes")));
    }
    Ok(())
}

/// Storable text with something in it besides white space.
pub fn filled(field: &str, text: &str, max_bytes: usize) -> Result<()> {
    storable(field, text, max_bytes)?;
    let is_blank = |c: char| {
        c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}')
    };
    if text.chars().all(is_blank) {
        Err(Code::BadInput.error(format!("{field}: must not be blank")))
    } else {
        Ok(())
    }
}

/// A list no longer than `max`.
pub fn at_most(field: &str, count: usize, max: usize) -> Result<()> {
    if count > max {
        Err(Code::LimitExceeded.error(format!("{field}: more than {max} items")))
    } else {
        Ok(())
    }
}
