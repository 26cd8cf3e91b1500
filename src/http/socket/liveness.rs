//! Watches the credentials of all open sockets, with one question to Postgres a second.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use crate::tenant::{CredentialId, Tenancy};

pub(super) const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Unknown,
    /// The number changes with the org's settings, which may then shut a socket out.
    Live(i64),
    Ended,
}

/// The map is `None` while there is no task to watch it.
#[derive(Clone)]
pub(in crate::http) struct Liveness(Tenancy, Arc<Mutex<Option<Watched>>>);

type Watched = HashMap<CredentialId, watch::Sender<State>>;

impl Liveness {
    pub fn new(tenancy: Tenancy) -> Self {
        Self(tenancy, Arc::default())
    }

    pub(super) fn watch(&self, credential: CredentialId) -> watch::Receiver<State> {
        let mut watched = self.1.lock();
        let watched = watched.get_or_insert_with(|| {
            tokio::spawn(self.clone().run());
            Watched::new()
        });
        watched
            .entry(credential)
            .or_insert_with(|| watch::Sender::new(State::Unknown))
            .subscribe()
    }

    async fn run(self) {
        loop {
            sleep(CHECK_EVERY).await;
            let senders: Watched = {
                let mut watched = self.1.lock();
                if watched
                    .take_if(|watched| {
                        watched.retain(|_, sockets| !sockets.is_closed());
                        watched.is_empty()
                    })
                    .is_some()
                {
                    return;
                }
                watched.clone().unwrap_or_default()
            };
            let states = self
                .0
                .credential_states(&Vec::from_iter(senders.keys().copied()))
                .await
                .unwrap_or_default();
            for (credential, state) in states {
                let state = state.map_or(State::Ended, State::Live);
                senders[&credential]
                    .send_if_modified(|known| std::mem::replace(known, state) != state);
            }
        }
    }
}
