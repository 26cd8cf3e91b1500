//! Sends batches in order, and keeps the account exact when one fails.

use anyhow::{Result, anyhow, bail};
use serde::Serialize;
use uuid::Uuid;

use super::{
    account::{Account, Report},
    input::Input,
    rehearsal::Rehearsal,
    source::Line,
};
use crate::cli::client::{Client, Failure};

const REMEMBER: &str = "mutation($inputs: [RememberInput!]!) { \
    result: rememberMany(inputs: $inputs) { duplicate quarantined private redactions } }";
const PREVIEW: &str = "query($inputs: [RememberInput!]!) { \
    result: previewWrites(inputs: $inputs) { duplicate quarantined private redactions } }";

#[derive(Serialize)]
struct Variables<'a> {
    inputs: Vec<&'a Input>,
}

/// One run of the import.
pub struct Upload {
    client: Client,
    /// The name given with `--agent`, and its id once the agent exists.
    agent: Option<(String, Option<Uuid>)>,
    run: Uuid,
    rehearsal: Rehearsal,
    pub account: Account,
}

impl Upload {
    /// Looks the agent up. It is created only once there is something to store.
    pub async fn begin(client: Client, agent: Option<String>, is_dry_run: bool) -> Result<Self> {
        let agent = match agent {
            Some(name) => {
                crate::check::filled("--agent", &name, crate::check::MAX_NAME_BYTES)?;
                let id = client.find_agent(&name).await?;
                Some((name, id))
            }
            None => None,
        };
        Ok(Self {
            client,
            agent,
            run: Uuid::new_v4(),
            rehearsal: Rehearsal::default(),
            account: Account::new(is_dry_run),
        })
    }

    /// Fills in what the line leaves to the run.
    pub async fn complete(&mut self, mut line: Line) -> Result<Line> {
        let Line { number, input, .. } = &mut line;
        match (&mut self.agent, input.agent_id) {
            (None, None) => bail!(
                "line {number}: names no agent; give --agent NAME, or an agentId on each line"
            ),
            (Some((_, id)), Some(own)) if *id != Some(own) => {
                bail!(
                    "line {number}: its agentId is not the agent that --agent names; leave one of them out"
                )
            }
            (_, Some(_)) => {}
            (Some((name, id)), None) => {
                if id.is_none() && !self.account.is_dry_run {
                    *id = Some(self.client.create_agent(name).await?);
                }
                input.agent_id = Some(id.unwrap_or(Uuid::nil()));
            }
        }
        Ok(line)
    }

    /// Stores the lines up to the first that the gateway refuses, and fails with that one.
    pub async fn send(&mut self, mut lines: &mut [Line]) -> Result<()> {
        if !self.account.is_dry_run {
            // With a key, a retry after a lost answer reports what the first attempt did.
            for Line { number, input, .. } in lines.iter_mut() {
                input
                    .idempotency_key
                    .get_or_insert_with(|| format!("import:{}:{number}", self.run));
            }
        }
        let mut size = lines.len();
        while !lines.is_empty() {
            size = size.min(lines.len());
            let Err(failure) = self.request(&lines[..size]).await else {
                lines = &mut lines[size..];
                continue;
            };
            let blames_input =
                failure.item.is_some() || failure.is("BAD_INPUT") || failure.is("LIMIT_EXCEEDED");
            if failure.in_doubt || !blames_input {
                self.account.in_doubt_through = failure.in_doubt.then_some(lines[size - 1].number);
                return Err(failure.into());
            }
            // A batch is all or nothing, so the good lines before the bad one go again without it.
            size = match failure.item {
                Some(item) if (1..size).contains(&item) => item,
                None if size > 1 => size / 2,
                _ => {
                    return Err(anyhow!(
                        "line {}: {}",
                        lines[0].number,
                        without_position(&failure.message)
                    ));
                }
            };
        }
        Ok(())
    }

    async fn request(&mut self, lines: &[Line]) -> Result<(), Failure> {
        let query = if self.account.is_dry_run {
            PREVIEW
        } else {
            REMEMBER
        };
        let inputs = lines.iter().map(|line| &line.input).collect();
        let reports: Vec<Report> = self
            .client
            .call(query, Variables { inputs })
            .await?
            .unwrap_or_default();
        if reports.len() != lines.len() {
            return Err(Failure::unanswered(
                "the gateway's answer does not cover the batch".to_owned(),
            ));
        }
        for (line, mut report) in lines.iter().zip(reports) {
            if self.account.is_dry_run && !report.duplicate && !report.quarantined {
                report.duplicate = self.rehearsal.repeats(&line.input);
            }
            self.account.add(line.number, &report);
        }
        Ok(())
    }
}

/// The position in a batch means nothing to someone who is looking at a file.
fn without_position(message: &str) -> &str {
    let rest = message
        .strip_prefix("inputs[")
        .and_then(|rest| rest.split_once(']'));
    rest.map_or(message, |(_, rest)| {
        rest.trim_start_matches(['.', ':', ' '])
    })
}
