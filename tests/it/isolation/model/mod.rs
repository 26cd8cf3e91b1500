//! ISO-4.3: random callers do random things, and every answer must be that of a simple model.
//!
//! Names, texts and keys come from small pools, so that orgs, agents and actors keep colliding.

mod reads;
mod rules;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::{
    reads::Observer,
    rules::{Expected, Model, Note, Who},
};
use crate::support::Options;
use crate::support::{Answer, App, Client, Value, json, text, vector};

const STEPS: usize = 130;
const ACTORS: [&str; 3] = ["ana", "Ana", "*"];
const CONTENTS: [&str; 4] = ["apple walnut", "walnut", "cedar apple apple", "cedar"];
const STORED: &str = "duplicate memory { id content actorId }";
const ERASED: &str = "memoriesErased revisionsErased relationshipsErased credentialsErased";

/// `MEMWARD_TEST_SEED` moves the test to other seeds.
#[tokio::test]
async fn iso_4_3_every_answer_is_the_models() {
    let first: u64 = std::env::var("MEMWARD_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let app = App::start().await;
    // One more that holds its working sets, and one whose budget has no room for any.
    let holding = app.replica(Options::default()).await;
    let tiny = app
        .replica(Options {
            search_memory_mb: Some(0),
            ..Options::default()
        })
        .await;
    let worlds = (first..first + 3).map(|seed| World::play(&app, [&holding, &tiny], seed));
    let seen = futures::future::join_all(worlds).await;
    let seen: BTreeSet<_> = seen.iter().flatten().map(String::as_str).collect();
    if first != 0 {
        return;
    }
    // The usual seeds would prove little if they never led to these.
    for outcome in [
        "remember ok",
        "remember duplicate",
        "remember CONFLICT",
        "remember FORBIDDEN",
        "remember AGENT_NOT_AUTHORIZED",
        "supersede ok",
        "updateMemory ok",
        "updateMemory FORBIDDEN",
        "updateMemory NOT_FOUND",
        "addMessages ok",
        "forgetMany ok",
        "updateAgent ok",
        "relate ok",
        "relate NOT_FOUND",
        "forget ok",
        "eraseActor ok",
        "eraseActor FORBIDDEN",
        "eraseAgent ok",
    ] {
        assert!(seen.contains(outcome), "no {outcome} among {seen:?}");
    }
}

/// Two orgs, their keys, and the model of both.
struct World<'a> {
    app: &'a App,
    random: Rng,
    model: Model,
    /// The first two are the orgs' own, which no erasure removes.
    keys: Vec<(Client, Who)>,
    /// Every agent and memory that there has ever been.
    agents: Vec<String>,
    memories: Vec<String>,
}

impl<'a> World<'a> {
    /// Returns the kinds of outcome that came up.
    async fn play(app: &'a App, others: [&App; 2], seed: u64) -> Vec<String> {
        let mut world = Self {
            app,
            random: Rng::with_seed(seed),
            model: Model::default(),
            keys: Vec::new(),
            agents: Vec::new(),
            memories: vec![uuid::Uuid::nil().to_string()],
        };
        for org in 0..2 {
            world.keys.push((
                app.org("org").await,
                Who {
                    org,
                    agent: None,
                    actor: None,
                },
            ));
        }
        let (mut seen, mut observer) = (Vec::new(), None);
        for step in 0..STEPS {
            let context = format!("seed {seed}, step {step}");
            world.replenish().await;
            let keys = world.keys.len();
            seen.push(world.act(&context).await);
            if step % 3 == 0 || world.keys.len() < keys {
                observer = None;
            }
            let observer = observer.get_or_insert_with(|| world.observer());
            // Every gateway must give the model's answers, and the same scores.
            for gateway in [app, others[usize::from(step % 4 == 0)]] {
                observer.client = observer.client.through(gateway);
                observer.look(&world.model, &context).await;
            }
            if step % 25 == 0 {
                app.catch_up().await;
                others[0].check_working_sets().await;
            }
        }
        seen
    }

    /// Makes agents and bound keys, at the start and in place of those that were erased.
    async fn replenish(&mut self) {
        for org in [0, 0, 1] {
            if self.model.agents.values().filter(|of| **of == org).count() < 2 - org {
                let name = format!("agent {}", self.agents.len());
                let agent = self.keys[org].0.create_agent(&name).await;
                self.model.agents.insert(agent.clone(), org);
                self.agents.push(agent);
            }
        }
        while self.keys.len() < 5 {
            let (agent, org) = self.random.choice(self.model.agents.clone()).unwrap();
            let agent = self.random.bool().then_some(agent);
            let actor = self.maybe(&ACTORS, if agent.is_some() { 0.3 } else { 1.0 });
            let key = self
                .app
                .key(&self.keys[org].0, &[], agent.as_deref(), actor)
                .await;
            self.keys.push((key, Who { org, agent, actor }));
        }
    }

    fn maybe(&mut self, pool: &[&'static str], chance: f32) -> Option<&'static str> {
        (self.random.f32() < chance).then(|| self.pick(pool))
    }

    fn pick<T: Clone>(&mut self, pool: &[T]) -> T {
        pool[self.random.usize(..pool.len())].clone()
    }

    /// A key, sometimes narrowed by the header.
    fn caller(&mut self) -> (Client, Who) {
        let (client, who) = self.pick(&self.keys.clone());
        match self.maybe(&ACTORS, 0.35).filter(|_| who.actor.is_none()) {
            Some(actor) => (
                client.acting_for(actor),
                Who {
                    actor: Some(actor),
                    ..who
                },
            ),
            None => (client, who),
        }
    }

    /// Mostly something that the caller may use, so that the state grows; otherwise anything.
    fn aim(&mut self, allowed: Vec<String>, any: Vec<String>) -> String {
        let is_fair = !allowed.is_empty() && self.random.f32() < 0.75;
        self.pick(if is_fair { &allowed } else { &any })
    }

    fn memory(&mut self, who: &Who) -> String {
        let visible = self
            .model
            .visible(who)
            .iter()
            .map(|memory| memory.id.clone())
            .collect();
        self.aim(visible, self.memories.clone())
    }

    fn note(&mut self, who: &Who) -> Note {
        let mut reached = self.agents.clone();
        reached.retain(|agent| self.model.reaches(who, agent));
        Note {
            agent: self.aim(reached, self.agents.clone()),
            actor: self.maybe(&ACTORS, 0.25),
            session: self.maybe(&["chat"], 0.2),
            key: self.maybe(&["city"], 0.25),
            content: self.pick(&CONTENTS),
        }
    }

    fn observer(&mut self) -> Observer {
        let (client, who) = self.caller();
        let (note, id, actor) = (self.note(&who), self.memory(&who), self.pick(&ACTORS));
        Observer {
            client,
            who,
            note,
            id,
            actor,
            last: None,
        }
    }

    /// Sends one random mutation, holds its answer against the model's, and names the outcome.
    async fn act(&mut self, context: &str) -> String {
        let (client, who) = self.caller();
        let (mut note, key) = (self.note(&who), self.maybe(&["k", "K"], 0.35));
        let (id, other, actor) = (self.memory(&who), self.memory(&who), self.pick(&ACTORS));
        let read = self.note(&who).agent;
        let (field, rest) = match self.random.u8(..112) {
            100.. => (
                "updateAgent",
                format!(
                    "(input: {{id: {:?}, reads: [{read:?}]}}) {{ id }}",
                    note.agent
                ),
            ),
            0..6 => (
                "addMessages",
                format!("(input: $talk) {{ results {{ {STORED} }} }}"),
            ),
            6..8 => ("forgetMany", format!("(ids: [{id:?}, {other:?}])")),
            8..48 => ("remember", format!("(input: $input) {{ {STORED} }}")),
            48..57 => (
                "supersede",
                format!("(id: {id:?}, input: $input) {{ {STORED} }}"),
            ),
            57..70 => (
                "updateMemory",
                "(input: $change) { content revision }".into(),
            ),
            70..86 => (
                "relate",
                format!(
                    "(input: {{sourceId: {id:?}, targetId: {other:?}, kind: DERIVED_FROM}}) {{ source {{ id }} target {{ id }} }}"
                ),
            ),
            86..92 => ("forget", format!("(id: {id:?})")),
            92..97 => ("eraseActor", format!("(actorId: {actor:?}) {{ {ERASED} }}")),
            _ => (
                "eraseAgent",
                format!("(agentId: {:?}) {{ {ERASED} }}", note.agent),
            ),
        };
        if let ("supersede", Ok(old)) = (field, self.model.find(&who, &id)) {
            note.agent = old.note.agent.clone();
        }
        let mut input = input(&note, key, &who);
        if field == "supersede" {
            input["shared"].take();
        }
        let (declared, variables) = match field {
            "remember" | "supersede" => ("($input: RememberInput!)", json!({"input": input})),
            "updateMemory" => (
                "($change: UpdateMemoryInput!)",
                json!({"change": {"id": id, "content": note.content, "embedding": input["embedding"]}}),
            ),
            "addMessages" => {
                let mut talk = input.clone();
                talk.as_object_mut().unwrap().retain(|field, _| {
                    ["agentId", "actorId", "shared", "sessionId"].contains(&field.as_str())
                });
                talk["messages"] = json!([{"role": "USER", "content": note.content}]);
                ("($talk: AddMessagesInput!)", json!({"talk": talk}))
            }
            _ => ("", json!({})),
        };
        let answer = client
            .send(
                &format!("mutation{declared} {{ {field}{rest} }}"),
                variables,
            )
            .await;
        let result = &answer.body["data"][field];
        let result = result.pointer("/results/0").unwrap_or(result);
        let (fresh, context) = (
            text(&result["memory"]["id"]),
            format!("{context}: {field}{rest}, {note:?}, {key:?}, as {who:?}"),
        );
        let expected = match field {
            "remember" => self.model.store(&who, note, key, None, &fresh),
            "supersede" => self.model.store(&who, note, key, Some(&id), &fresh),
            "updateMemory" => self.model.update(&who, &id, note.content),
            "relate" => self.model.relate(&who, &id, &other),
            "forget" => self.model.forget(&who, &id),
            "addMessages" => self.model.add_message(&who, note, &fresh),
            "forgetMany" => self.model.forget_many(&who, [&id, &other].into()),
            "updateAgent" => self.model.update_agent(&who, &note.agent, &read),
            "eraseActor" => {
                let erased = self.model.erase_actor(&who, actor);
                self.lose_keys(erased, |key| key.org == who.org && key.actor == Some(actor))
                    .await
            }
            _ => {
                let erased = self.model.erase_agent(&who, &note.agent);
                self.lose_keys(erased, |key| key.agent.as_ref() == Some(&note.agent))
                    .await
            }
        };
        assert_eq!(
            outcome(&answer, field),
            expected.clone().map_err(str::to_owned),
            "{context}"
        );
        if result["memory"].is_object() {
            self.memories.push(fresh);
        }
        let success = if result["duplicate"] == true {
            "duplicate"
        } else {
            "ok"
        };
        format!("{field} {}", expected.err().unwrap_or(success))
    }

    /// After an erasure: the keys bound to its subject are dead, and counted in its receipt.
    async fn lose_keys(&mut self, erased: Expected, is_bound: impl Fn(&Who) -> bool) -> Expected {
        let mut receipt = erased?;
        let lost: Vec<_> = self.keys.extract_if(.., |(_, who)| is_bound(who)).collect();
        for (key, _) in &lost {
            assert_eq!(
                key.send("{ viewer { actorId } }", json!({})).await.status,
                401
            );
        }
        receipt["credentialsErased"] = lost.len().into();
        Ok(receipt)
    }
}

/// A `RememberInput`. Its vector follows from its text, and spares the embedder.
fn input(note: &Note, key: Option<&str>, who: &Who) -> Value {
    let seed = CONTENTS
        .iter()
        .position(|content| *content == note.content)
        .unwrap();
    let mut input = json!({"agentId": note.agent, "content": note.content, "sessionId": note.session,
                           "key": note.key, "idempotencyKey": key, "embedding": vector(seed as u64)});
    if let Some(actor) = note.actor {
        input["actorId"] = actor.into();
    } else if who.actor.is_none() {
        input["shared"] = true.into();
    }
    input
}

/// One root field's value, or the code of its error.
fn outcome(answer: &Answer, field: &str) -> Result<Value, String> {
    let mut errors = answer.body["errors"].as_array().into_iter().flatten();
    match errors.find(|error| error["path"].is_null() || error["path"][0] == field) {
        Some(error) => Err(text(&error["extensions"]["code"])),
        None => Ok(answer.body["data"][field].clone()),
    }
}
