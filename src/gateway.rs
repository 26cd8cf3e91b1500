//! Puts the parts together into a running gateway.

use std::sync::Arc;

use anyhow::ensure;
use axum::Router;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::llm::Llm;
use crate::{
    embed::Embedder,
    http,
    jobs::Jobs,
    metrics::Metrics,
    migrations,
    pii::Analyzer,
    request::{Caller, Services},
    tenant::{Tenancy, TenancySettings},
};

/// A gateway whose database has been checked.
pub struct Gateway {
    pub tenancy: Tenancy,
    pub services: Arc<Services>,
    pub http: http::Settings,
}

impl Gateway {
    /// Connects, and refuses a database that it could not serve correctly.
    pub async fn open(
        settings: TenancySettings,
        embedder: Embedder,
        analyzer: Analyzer,
        llm: Option<Llm>,
    ) -> anyhow::Result<Self> {
        let metrics = Arc::new(Metrics::default());
        let tenancy = Tenancy::open(settings, metrics.clone()).await?;
        let found = tenancy.inspect().await?;
        migrations::check_applied(&found.migrations)?;
        if let Some(next) = &found.next_model {
            anyhow::bail!(
                "a switch to the model {next} is unfinished; finish it with `memward reembed`, or give it up with `memward reembed --abandon`"
            );
        }
        tenancy.require_model(embedder.model());
        let (recorded, configured) = (found.model, embedder.model());
        let recorded = recorded.ok_or_else(|| {
            anyhow::anyhow!("this database records no embedding model; run `memward migrate`")
        })?;
        ensure!(
            recorded == *configured,
            "this database's vectors come from {} ({} dimensions), but the gateway is set to use {} ({}); \
             go back to that model, or switch with `memward reembed`",
            recorded.name,
            recorded.dimension,
            configured.name,
            configured.dimension,
        );
        tenancy.check_protection().await?;
        tenancy.check_secret_keys().await?;
        if found.privileged_login {
            tracing::warn!(
                "the database login is a superuser or owner; tenants are still isolated, because every \
                 transaction drops to app_user, but a login that can only become app_user is safer"
            );
        }
        Ok(Self {
            tenancy,
            services: Arc::new(Services {
                embedder,
                analyzer,
                llm,
                metrics,
            }),
            http: http::Settings::default(),
        })
    }

    pub fn router(&self) -> Router {
        http::router(
            self.tenancy.clone(),
            self.services.clone(),
            self.http.clone(),
        )
    }

    pub fn jobs(&self) -> Jobs {
        Jobs {
            tenancy: self.tenancy.clone(),
            services: self.services.clone(),
        }
    }

    /// Acts inside an org with no credential.
    pub fn system(&self, org: uuid::Uuid) -> Caller {
        Caller {
            tenant: self.tenancy.system(org),
            services: self.services.clone(),
        }
    }

    /// Serves and does background work until `stop`, then finishes the requests in flight.
    pub async fn run(
        self,
        listener: impl Into<http::Listener>,
        metrics_listener: Option<TcpListener>,
        stop: CancellationToken,
    ) {
        let metrics = async {
            if let Some(listener) = metrics_listener {
                http::serve(
                    listener,
                    http::metrics_router(self.services.metrics.clone()),
                    stop.clone(),
                )
                .await;
            }
        };
        // A gateway whose jobs have died must not go on looking healthy.
        let (jobs, stop_with_it) = (self.jobs().run(stop.clone()), stop.clone().drop_guard());
        let jobs = tokio::spawn(async move {
            let _guard = stop_with_it;
            jobs.await;
        });
        let (_, _, _, jobs) = tokio::join!(
            self.tenancy.keep_saving_uses(stop.clone()),
            http::serve(listener, self.router(), stop.clone()),
            metrics,
            jobs
        );
        self.http.stop.cancel();
        self.http.sockets.close();
        // Long enough to tell each socket why, and no longer for one that does not read.
        let _ =
            tokio::time::timeout(std::time::Duration::from_secs(1), self.http.sockets.wait()).await;
        if jobs.is_err() {
            tracing::error!("the background jobs stopped, and the gateway with them");
        }
        // The requests that were in flight at the stop.
        self.tenancy.save_usage().await;
        self.tenancy.close().await;
    }
}
