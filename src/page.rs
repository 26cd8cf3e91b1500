//! Keyset paging in both directions. A cursor is a row's place in the order, so it stays good
//! while rows come and go.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Serialize, de::DeserializeOwned};

use crate::error::{Code, Result};

/// The most items in a page or a batch.
pub const MAX_ITEMS: usize = 100;
/// The size of a page when the caller names none.
pub const DEFAULT_SIZE: usize = 20;

/// Checks a page size that arrived in `field`.
pub fn size(field: &str, asked: Option<i32>, default: usize) -> Result<usize> {
    match asked.map_or(Ok(default), usize::try_from) {
        Err(_) => Err(Code::BadInput.error(format!("{field}: must not be negative"))),
        Ok(size) if size > MAX_ITEMS => {
            Err(Code::LimitExceeded.error(format!("{field}: at most {MAX_ITEMS}")))
        }
        Ok(size) => Ok(size),
    }
}

/// The text of a cursor.
pub fn cursor(place: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(place).expect("a place is plain data"))
}

/// Which part of an ordered list is wanted. `P` is a place in that order.
#[derive(Clone, Hash)]
pub struct Window<P> {
    pub size: usize,
    /// Take the items nearest the end, instead of the start.
    pub backwards: bool,
    pub after: Option<P>,
    pub before: Option<P>,
}

/// One window's items, in the list's order.
#[derive(Clone)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub has_next: bool,
    pub has_previous: bool,
}

impl<T> Page<T> {
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page {
            items: self.items.into_iter().map(change).collect(),
            has_next: self.has_next,
            has_previous: self.has_previous,
        }
    }
}

impl<P: DeserializeOwned> Window<P> {
    /// Reads a connection's four arguments.
    pub fn parse(
        first: Option<i32>,
        after: Option<String>,
        last: Option<i32>,
        before: Option<String>,
    ) -> Result<Self> {
        if first.is_some() && last.is_some() {
            return Err(Code::BadInput.error("last: give either first or last, not both"));
        }
        let backwards = last.is_some() || (first.is_none() && before.is_some() && after.is_none());
        Ok(Self {
            size: size(
                if backwards { "last" } else { "first" },
                first.or(last),
                DEFAULT_SIZE,
            )?,
            backwards,
            after: after.map(|cursor| place("after", &cursor)).transpose()?,
            before: before.map(|cursor| place("before", &cursor)).transpose()?,
        })
    }
}

impl<P> Window<P> {
    /// Where a walk through a whole list begins.
    pub const FIRST_FULL_PAGE: Self = Self {
        size: MAX_ITEMS,
        backwards: false,
        after: None,
        before: None,
    };

    /// How many rows to read: one more than the page shows whether another follows.
    pub fn limit(&self) -> usize {
        self.size + 1
    }

    /// Makes the page from rows read in the direction of travel.
    pub fn page<T>(&self, mut rows: Vec<T>) -> Page<T> {
        let more = rows.len() > self.size;
        rows.truncate(self.size);
        if self.backwards {
            rows.reverse();
            Page {
                items: rows,
                has_next: self.before.is_some(),
                has_previous: more,
            }
        } else {
            Page {
                items: rows,
                has_next: more,
                has_previous: self.after.is_some(),
            }
        }
    }
}

fn place<P: DeserializeOwned>(field: &str, cursor: &str) -> Result<P> {
    let json = BASE64_URL_SAFE_NO_PAD
        .decode(cursor)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    // No stored text holds a NUL, and Postgres would refuse one as a parameter.
    let place = json
        .filter(|json| !json.replace("\\\\", "").contains("\\u0000"))
        .and_then(|json| serde_json::from_str(&json).ok());
    place.ok_or_else(|| Code::BadInput.error(format!("{field}: not a cursor from this list")))
}

/// Fills a page from a list of which some rows cannot be shown, by reading on past them.
pub struct Pager<P, T> {
    window: Window<P>,
    /// What to read next. `None` once the page is full or the list has ended.
    unread: Option<Window<P>>,
    found: Vec<T>,
}

impl<P: Clone, T> Pager<P, T> {
    pub fn new(window: &Window<P>) -> Self {
        Self {
            window: window.clone(),
            unread: Some(window.clone()),
            found: Vec::new(),
        }
    }

    pub fn unread(&self) -> Option<&Window<P>> {
        self.unread.as_ref()
    }

    /// Takes the position of each row that was read, and the items that came of them.
    pub fn add(&mut self, read: &[P], shown: impl IntoIterator<Item = T>) {
        self.found.extend(shown);
        let is_short = self.found.len() < self.window.limit();
        self.unread = self
            .unread
            .take()
            .filter(|asked| is_short && read.len() == asked.limit());
        if let Some(next) = &mut self.unread {
            let start = if next.backwards {
                &mut next.before
            } else {
                &mut next.after
            };
            *start = read.last().cloned();
            next.size = (2 * next.limit()).min(4 * MAX_ITEMS);
        }
    }

    pub fn page(self) -> Page<T> {
        self.window.page(self.found)
    }
}

/// A page by its number, for clients that have no cursors. It costs as much as all the pages before it.
#[derive(Clone, Copy)]
pub struct Numbered {
    pub skip: u64,
    pub size: u64,
}

/// A numbered page's items, and how many the whole list has.
pub struct Counted<T> {
    pub items: Vec<T>,
    pub total: u64,
}

impl Numbered {
    /// The length of the list, if a page that read this many rows has shown where it ends.
    pub fn total(self, read: usize) -> Option<u64> {
        let read = read as u64;
        (read < self.size && (read > 0 || self.skip == 0)).then_some(self.skip + read)
    }
}
