//! Streams a file of memories to a gateway.
//!
//! Batches go one at a time and the first bad line ends the run, so what is imported is always an
//! unbroken start of the input.

mod account;
mod batch;
mod document;
mod fields;
mod input;
mod mem0;
mod messages;
mod records;
mod rehearsal;
mod source;

mod upload;
mod versions;

pub use self::{
    document::Document,
    source::{Lines, open},
    upload::{Options, Upload},
};
