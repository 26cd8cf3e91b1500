//! The gateway that `import`, `export` and `audit` talk to.

use anyhow::bail;

use super::dev_file::DevFile;
use super::transport::ClientTls;
use crate::client::Client;

const START_DEV: &str = "Start `memward dev`, wait until it prints its URL and key, and run this \
    again. To use another gateway, give --url and --key";

/// Which gateway to talk to, and as whom.
#[derive(clap::Args)]
pub struct Target {
    /// The gateway, with or without /graphql [default: the one that `memward dev` runs]
    #[arg(long, env = "MEMWARD_URL", hide_env_values = true)]
    url: Option<String>,
    /// An API key or a token [default with no URL: the key of the demo org]
    #[arg(long, env = "MEMWARD_KEY", hide_env_values = true)]
    key: Option<String>,
    #[command(flatten)]
    tls: ClientTls,
}

impl Target {
    /// Finds the gateway and checks the credential.
    pub async fn connect(self) -> anyhow::Result<Client> {
        let is_dev = self.url.is_none();
        let (url, key) = match (self.url, self.key) {
            (Some(url), Some(key)) => (url, key),
            (Some(_), None) => bail!("a URL needs a key: give --key or set MEMWARD_KEY"),
            (None, key) => match DevFile::read()? {
                Some(dev) => (dev.url, key.unwrap_or(dev.api_key)),
                None => bail!("`memward dev` is not running, or is still starting. {START_DEV}"),
            },
        };
        let client = Client::new(&url, &key, self.tls.builder()?)?;
        match client.check().await {
            Err(failure) if is_dev && failure.code.is_none() => {
                bail!("`memward dev` is not running, or is still starting ({failure}). {START_DEV}")
            }
            checked => Ok(checked.map(|()| client)?),
        }
    }
}
