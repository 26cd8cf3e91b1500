//! `dev.json`, through which other commands find a running `memward dev`.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Where a running `memward dev` can be reached. Only its owner can read it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DevFile {
    /// Of `/graphql`.
    pub url: String,
    pub api_key: String,
    pub database_url: String,
    pub admin_database_url: String,
    pub redis_url: String,
    pub metrics_url: Option<String>,
}

/// The folder that `memward dev` keeps its data in.
pub fn data_dir() -> anyhow::Result<PathBuf> {
    let set = std::env::var_os("MEMWARD_DATA_DIR")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let dir = set
        .or_else(|| Some(dirs::data_dir()?.join("memward")))
        .context("you have no data folder: set MEMWARD_DATA_DIR")?;
    Ok(std::path::absolute(dir)?)
}

impl DevFile {
    pub fn path() -> anyhow::Result<PathBuf> {
        Ok(data_dir()?.join("dev.json"))
    }

    /// `None` if `memward dev` has not got as far as writing it.
    pub fn read() -> anyhow::Result<Option<Self>> {
        read_json(&Self::path()?)
    }
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let read = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read
            .map_err(anyhow::Error::from)
            .and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    read.with_context(|| format!("cannot read {}", path.display()))
}
