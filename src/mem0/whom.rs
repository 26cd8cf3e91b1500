//! Whose memories a filter reaches: only those of the users that it names, and the shared ones.

use serde_json::Value;

use super::filter;
use crate::{
    agents::Choice,
    error::{Code, Error, Result},
    memory::{Reader, read::filter::Filter},
    request::View,
    tenant::ActorId,
};

pub(super) struct Selection {
    /// The only user that it names, to whom the request is narrowed.
    pub user: Option<ActorId>,
    /// It names several users, and its filter is held to them.
    pub has_several: bool,
    /// It names none, and does not say that it means shared memories.
    is_unsaid: bool,
    /// With the user, agent and run that every memory must have at its top, where an index can serve them.
    pub filter: Filter,
}

pub(super) fn no_entity() -> Error {
    Code::BadInput.error(
        "give a user_id, an agent_id or a run_id; in a filter, every branch of an OR needs one",
    )
}

impl Selection {
    /// All of `trees` must hold.
    pub fn of(trees: &[Value], shared: Option<bool>) -> Result<Self> {
        let parts = trees
            .iter()
            .map(filter::parts)
            .collect::<Result<Vec<_>>>()?
            .concat();
        if !parts.iter().any(names_an_entity) {
            return Err(no_entity());
        }
        let mut users = Vec::new();
        parts.iter().for_each(|part| add_users(part, &mut users));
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
        let user = users
            .first()
            .filter(|first| users.iter().all(|user| user == *first))
            .cloned();
        let (has_several, is_unsaid) = (
            user.is_none() && !users.is_empty(),
            users.is_empty() && filter.shared.is_none(),
        );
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
            is_unsaid,
            filter,
        })
    }

    /// The filter. With no user it means shared memories, unless it looks as if one was forgotten.
    pub async fn confirmed(&self, view: &View) -> Result<Filter> {
        let mut filter = self.filter.clone();
        if self.is_unsaid && view.bindings().1.is_none() {
            view.permit::<Reader>()?.require_whom(&filter).await?;
            filter.shared = Some(true);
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

/// A user under NOT is not one that is asked for.
fn add_users(part: &Filter, users: &mut Vec<ActorId>) {
    users.extend(
        part.actor
            .iter()
            .chain(part.actors.iter().flatten())
            .cloned(),
    );
    part.all_of
        .iter()
        .chain(part.any_of.iter().flatten())
        .for_each(|inner| add_users(inner, users));
}
