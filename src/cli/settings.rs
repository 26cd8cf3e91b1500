//! Settings that several commands share. Each is a flag and a `MEMWARD_*` variable.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use tracing::level_filters::LevelFilter;

use super::{dev_file::DevFile, logging};
use crate::embed::Dialect;
use crate::llm::Llm;
use crate::{
    embed::{Embedder, ModelInfo, RemoteSettings},
    migrations,
    pii::Analyzer,
    tenant::{AccessSettings, KeyHash, SecretKeys, Tenancy, TenancySettings},
};

/// Where an operator's command finds the database.
#[derive(clap::Args)]
#[command(next_help_heading = "Database")]
pub struct Database {
    /// Postgres URL of the tables' owner [default: that of `memward dev`, if no URL is given]
    #[arg(
        long,
        env = "MEMWARD_ADMIN_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub admin_database_url: Option<String>,
    /// Postgres URL of the gateway's login
    #[arg(
        long,
        env = "MEMWARD_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub database_url: Option<String>,
    /// How new API keys are hashed
    #[arg(long, env = "MEMWARD_KEY_HASH", value_enum, default_value_t)]
    key_hash: KeyHash,
}

impl Database {
    /// The owner's URL. The dev stack's is used only when no URL at all was given.
    pub fn admin_url(&self) -> anyhow::Result<String> {
        match (&self.admin_database_url, &self.database_url) {
            (Some(url), _) => Ok(url.clone()),
            (None, Some(_)) => {
                bail!("this command needs the tables' owner: set MEMWARD_ADMIN_DATABASE_URL")
            }
            (None, None) => DevFile::read()?.map(|dev| dev.admin_database_url).context(
                "no database to use: set MEMWARD_ADMIN_DATABASE_URL, or start `memward dev`",
            ),
        }
    }

    /// The way into orgs, through the hook, which either login can take.
    pub async fn tenancy(&self) -> anyhow::Result<Tenancy> {
        self.tenancy_with(None, SecretKeys::default()).await
    }

    /// As [`Self::tenancy`], for a command that also needs Redis or the secret keys.
    pub async fn tenancy_with(
        &self,
        redis_url: Option<String>,
        secret_keys: SecretKeys,
    ) -> anyhow::Result<Tenancy> {
        logging::start(LevelFilter::WARN, logging::Format::Text);
        let database_url = match (&self.admin_database_url, &self.database_url) {
            (None, Some(url)) => url.clone(),
            _ => self.admin_url()?,
        };
        let settings = TenancySettings {
            search_memory_mb: 0,
            database_url,
            pool_size: 1,
            redis_url,
            secret_keys,
            access: AccessSettings {
                region: None,
                key_hash: self.key_hash,
            },
        };
        let tenancy = Tenancy::open(settings, Arc::default()).await?;
        migrations::check_applied(&tenancy.inspect().await?.migrations)?;
        tenancy.check_secret_keys().await?;
        Ok(tenancy)
    }
}

/// Which model makes the vectors.
#[derive(clap::Args)]
#[command(next_help_heading = "Embedder")]
pub struct Embedding {
    /// An OpenAI-compatible endpoint, such as https://host/v1 [default: the built-in all-MiniLM-L6-v2]
    #[arg(long, env = "MEMWARD_EMBEDDING_URL", hide_env_values = true, value_name = "URL", requires_all = ["embedding_model", "embedding_dimension"])]
    embedding_url: Option<String>,
    /// The endpoint's model
    #[arg(
        long,
        env = "MEMWARD_EMBEDDING_MODEL",
        value_name = "NAME",
        requires = "embedding_url"
    )]
    embedding_model: Option<String>,
    /// The length of that model's vectors, at most 4000
    #[arg(long, env = "MEMWARD_EMBEDDING_DIMENSION", value_name = "N", requires = "embedding_url", value_parser = clap::value_parser!(u16).range(1..=4000))]
    embedding_dimension: Option<u16>,
    /// The endpoint's API key
    #[arg(
        long,
        env = "MEMWARD_EMBEDDING_KEY",
        hide_env_values = true,
        value_name = "KEY",
        requires = "embedding_url"
    )]
    embedding_key: Option<String>,
    /// The header that carries the key as it is [default: a bearer token; for Azure, api-key]
    #[arg(
        long,
        env = "MEMWARD_EMBEDDING_KEY_HEADER",
        value_name = "NAME",
        requires = "embedding_key"
    )]
    embedding_key_header: Option<String>,
    /// What the model expects before a query, such as "query: "
    #[arg(
        long,
        env = "MEMWARD_EMBEDDING_QUERY_PREFIX",
        value_name = "TEXT",
        requires = "embedding_url"
    )]
    embedding_query_prefix: Option<String>,
    /// What it expects before a stored text, such as "passage: "
    #[arg(
        long,
        env = "MEMWARD_EMBEDDING_PASSAGE_PREFIX",
        value_name = "TEXT",
        requires = "embedding_url"
    )]
    embedding_passage_prefix: Option<String>,
    /// Seconds to wait for each of three attempts
    #[arg(long, env = "MEMWARD_EMBEDDING_TIMEOUT", value_name = "SECONDS", default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..=600))]
    embedding_timeout: u64,
    /// Where downloads are kept [default: memward in your cache folder]
    #[arg(long, env = "MEMWARD_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl Embedding {
    fn name(&self) -> &str {
        self.embedding_model
            .as_deref()
            .unwrap_or(Embedder::BUILTIN_MODEL)
    }

    fn dialect(&self) -> Dialect {
        Dialect {
            query_prefix: self.embedding_query_prefix.clone().unwrap_or_default(),
            passage_prefix: self.embedding_passage_prefix.clone().unwrap_or_default(),
            key_header: self.embedding_key_header.clone(),
        }
    }

    pub fn model(&self) -> ModelInfo {
        ModelInfo {
            name: self.dialect().model_name(self.name()),
            dimension: self
                .embedding_dimension
                .map_or(Embedder::BUILTIN_DIMENSION, usize::from),
        }
    }

    pub fn cache_dir(&self) -> anyhow::Result<PathBuf> {
        let default = || Some(dirs::cache_dir()?.join("memward"));
        Ok(std::path::absolute(
            self.cache_dir
                .clone()
                .or_else(default)
                .context("you have no cache folder: set MEMWARD_CACHE_DIR")?,
        )?)
    }

    /// Downloads the built-in model if that is the one and it is missing.
    pub async fn embedder(&self) -> anyhow::Result<Embedder> {
        let (model, dimension) = (self.name().to_owned(), self.model().dimension);
        let Some(url) = &self.embedding_url else {
            return Embedder::builtin(&self.cache_dir()?.join("models").join(model)).await;
        };
        Embedder::remote(RemoteSettings {
            url: url.parse().context("MEMWARD_EMBEDDING_URL is not a URL")?,
            model,
            dimension,
            api_key: self.embedding_key.clone(),
            dialect: self.dialect(),
            timeout: Duration::from_secs(self.embedding_timeout),
        })
    }
}

/// Where names and places are found, for orgs that opt in.
#[derive(clap::Args)]
#[command(next_help_heading = "Second PII tier")]
pub struct Presidio {
    /// A Presidio analyzer, such as http://127.0.0.1:5002 [default: none, and no org can opt in]
    #[arg(
        long,
        env = "MEMWARD_PRESIDIO_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    presidio_url: Option<String>,
    /// The language that it is asked to read
    #[arg(
        long,
        env = "MEMWARD_PRESIDIO_LANGUAGE",
        value_name = "CODE",
        default_value = "en"
    )]
    presidio_language: String,
}

impl Presidio {
    pub fn analyzer(&self) -> anyhow::Result<Analyzer> {
        match &self.presidio_url {
            Some(url) => Analyzer::at(url, &self.presidio_language).context("MEMWARD_PRESIDIO_URL"),
            None => Ok(Analyzer::default()),
        }
    }
}

/// The model that draws facts from conversations, for agents that opt in.
#[derive(clap::Args)]
#[command(next_help_heading = "Extracting facts")]
pub struct Extraction {
    /// An OpenAI-compatible chat API, such as http://127.0.0.1:8080/v1 [default: none, and no agent can opt in]
    #[arg(
        long,
        env = "MEMWARD_LLM_URL",
        hide_env_values = true,
        value_name = "URL",
        requires = "llm_model"
    )]
    llm_url: Option<String>,
    /// The name of its model
    #[arg(long, env = "MEMWARD_LLM_MODEL", value_name = "NAME")]
    llm_model: Option<String>,
    /// Its API key
    #[arg(
        long,
        env = "MEMWARD_LLM_KEY",
        hide_env_values = true,
        value_name = "KEY"
    )]
    llm_key: Option<String>,
}

impl Extraction {
    pub fn llm(&self) -> anyhow::Result<Option<Llm>> {
        let given = self.llm_url.as_deref().zip(self.llm_model.as_deref());
        given
            .map(|(url, model)| Llm::at(url, model, self.llm_key.as_deref()))
            .transpose()
            .context("MEMWARD_LLM_URL")
    }
}
