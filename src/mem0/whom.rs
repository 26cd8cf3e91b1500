//! Whose memories a filter reaches: only those of the users that it names, and the shared ones.

use serde_json::Value;

use super::filter;
use crate::{
    agents::Choice,
    error::{Code, Result},
    memory::{Reader, read::filter::Filter},
    tenant::ActorId,
};
use crate::{check, face::Call};

/// Begins the id of the end user who stands for a run. In mem0 no user sees what was added for a run alone, so it must not be shared.
const OF_A_RUN: &str = "mem0-run:";

/// The run that an end user stands for, if it is such a one.
pub(super) fn run_of(actor: &str) -> Option<&str> {
    actor.strip_prefix(OF_A_RUN)
}

pub(super) struct Selection {
    /// The only user that it names, to whom the request is narrowed.
    pub user: Option<ActorId>,
    /// It names several users, and its filter is held to them.
    pub has_several: bool,
    /// If it names no user and does not say that it means shared memories, what it would match of any user's.
    unsaid: Option<Filter>,
    /// With the user, agent and run that every memory must have at its top, where an index can serve them.
    pub filter: Filter,
}

impl Selection {
    /// All of `trees` must hold.
    pub fn of(call: &Call, trees: &[Value], shared: Option<bool>) -> Result<Self> {
        let parts = trees
            .iter()
            .map(filter::parts)
            .collect::<Result<Vec<_>>>()?
            .concat();
        if !parts.iter().any(names_an_entity) {
            return Err(Code::BadInput.error("give a user_id, an agent_id or a run_id; in a filter, every branch of an OR needs one"));
        }
        let (mut users, mut runs) = (Vec::new(), Vec::new());
        parts
            .iter()
            .for_each(|part| add_named(part, &mut users, &mut runs));
        if users.iter().any(|user| run_of(user.as_str()).is_some()) {
            return Err(Code::BadInput.error(format!("user_id: must not begin with {OF_A_RUN}")));
        }
        let mut filter = Filter {
            shared: shared.filter(|shared| *shared),
            ..Filter::default()
        };
        if filter.shared.is_some() && !users.is_empty() {
            return Err(
                Code::BadInput.error("shared: give either user_id or shared=true, not both")
            );
        }
        for part in parts {
            match part {
                Filter { actor: Some(_), .. } if filter.actor.is_none() => {
                    filter.actor = part.actor
                }
                Filter {
                    agents: Some(_), ..
                } if filter.agents.is_none() => filter.agents = part.agents,
                Filter {
                    session_id: Some(_),
                    ..
                } if filter.session_id.is_none() => filter.session_id = part.session_id,
                _ => filter.all_of.push(part),
            }
        }
        let mut unsaid = None;
        if users.is_empty() && filter.shared.is_none() && !call.has_end_user() {
            for run in runs {
                check::filled("run_id", &run, check::MAX_NAME_BYTES)?;
                users.push(ActorId::parse("run_id", &format!("{OF_A_RUN}{run}"))?);
            }
            let of_runs = (!users.is_empty()).then(|| {
                Filter {
                    actors: Some(users.clone()),
                    ..Filter::default()
                }
                .into()
            });
            unsaid = Some(Filter {
                not: of_runs,
                ..filter.clone()
            });
        }
        let user = users
            .first()
            .filter(|first| users.iter().all(|user| user == *first))
            .cloned();
        let has_several = user.is_none() && !users.is_empty();
        if has_several {
            let either = vec![
                Filter {
                    shared: Some(true),
                    ..Filter::default()
                },
                Filter {
                    actors: Some(users),
                    ..Filter::default()
                },
            ];
            filter.any_of = Some(either);
        }
        Ok(Self {
            user,
            has_several,
            unsaid,
            filter,
        })
    }

    /// The filter. With no user it means shared memories and its runs' own, unless it looks as if one was forgotten.
    pub async fn confirmed(&self, call: &Call) -> Result<Filter> {
        let mut filter = self.filter.clone();
        if let Some(unsaid) = &self.unsaid {
            call.view(None, async |view| {
                view.permit::<Reader>()?.require_whom(unsaid).await
            })
            .await?;
            filter.shared = (self.user.is_none() && !self.has_several).then_some(true);
        }
        Ok(filter)
    }

    /// Takes out the agent, if there is only one.
    pub fn take_agent(filter: &mut Filter) -> Choice {
        filter
            .agents
            .take_if(|agents| agents.len() == 1)
            .and_then(|mut one| one.pop())
            .unwrap_or_default()
    }
}

fn names_an_entity(part: &Filter) -> bool {
    part.actor.is_some()
        || part.actors.is_some()
        || part.agents.is_some()
        || part.session_id.is_some()
        || part.all_of.iter().any(names_an_entity)
        || part
            .any_of
            .as_ref()
            .is_some_and(|branches| branches.iter().all(names_an_entity))
}

/// A user or a run under NOT is not one that is asked for.
fn add_named(part: &Filter, users: &mut Vec<ActorId>, runs: &mut Vec<String>) {
    users.extend(
        part.actor
            .iter()
            .chain(part.actors.iter().flatten())
            .cloned(),
    );
    runs.extend(part.session_id.clone());
    part.all_of
        .iter()
        .chain(part.any_of.iter().flatten())
        .for_each(|inner| add_named(inner, users, runs));
}
