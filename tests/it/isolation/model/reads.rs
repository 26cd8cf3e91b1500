//! Every read in one operation, and what the model says each must answer.

use crate::support::column;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

use super::{
    input,
    rules::{Expected, Memory, Model, Note, Who},
};
use crate::support::{Client, Value, json};

const READS: &str = "query($agent: ID!, $id: ID!, $actor: String, $word: String, $vector: [Float!], $input: RememberInput!) {
    viewer { agentId actorId }
    agent(id: $agent) { id memoryCount }
    agents { nodes { id memoryCount } }
    actors { nodes { id memoryCount } }
    memory(id: $id) { id content actorId sessionId status agent { id } history(first: 50) { content }
        relationships(first: 50) { kind source { id content } target { id content } } }
    past: memory(id: $id, asOf: \"2999-01-01T00:00:00Z\") { content }
    all: memories(first: 100, filter: {statuses: [ACTIVE, SUPERSEDED]}) { totalCount nodes { id content status } }
    ofAgent: memories(agentId: $agent, first: 3) { totalCount nodes { id content status } }
    ofActor: memories(first: 100, filter: {actorId: $actor}) { totalCount nodes { id content status } }
    hotMemories(agentId: $agent, allActors: true, first: 100) { id content }
    byVector: search(input: {agentId: $agent, allActors: true, embedding: $vector, mode: VECTOR, first: 100}) { memory { id content } }
    byWord: search(input: {agentId: $agent, allActors: true, query: $word, mode: TEXT, first: 100}) { memory { id content } }
    recall(input: {agentId: $agent, allActors: true, maxTokens: 32000}) { memories { content } }
    scores: search(input: {agentId: $agent, allActors: true, query: $word, embedding: $vector, first: 100}) { score }
    previewWrites(inputs: [$input]) { duplicate }
}";

/// One caller who keeps asking the same things while others write.
pub struct Observer {
    pub client: Client,
    pub who: Who,
    pub note: Note,
    pub id: String,
    pub actor: &'static str,
    /// What it could see when it last looked, and the scores that it got.
    pub last: Option<(Expected, Expected)>,
}

impl Observer {
    fn word(&self) -> &str {
        self.note.content.split(' ').next().unwrap()
    }

    /// Panics unless every answer is the model's.
    pub async fn look(&mut self, model: &Model, context: &str) {
        let input = input(&self.note, None, &self.who);
        let variables = json!({"agent": self.note.agent, "id": self.id, "actor": self.actor, "word": self.word(),
                               "vector": input["embedding"], "input": input});
        let answer = self.client.send(READS, variables).await;
        assert_eq!(answer.status, 200, "{context}: {}", answer.body);
        let mut expected = self.expected(model);
        for (field, expected) in expected.iter().filter(|(field, _)| **field != "searched") {
            let mut got = super::outcome(&answer, field);
            // It leaves out repeats.
            if let ("recall", Ok(recalled)) = (*field, &mut got) {
                *recalled = json!(BTreeSet::from_iter(column(
                    &recalled["memories"],
                    "/content"
                )));
            }
            // The model knows what is in these lists, and not how it is ranked.
            let unordered = match *field {
                "hotMemories" | "byVector" | "byWord" => "",
                _ => "/relationships",
            };
            let mut expected = expected.clone().map_err(str::to_owned);
            for list in [&mut got, &mut expected].into_iter().flatten() {
                if let Some(Value::Array(items)) = list.pointer_mut(unordered) {
                    items.sort_by_key(Value::to_string);
                }
            }
            assert_eq!(got, expected, "{context}: {field}, as {:?}", self.who);
        }

        // Nor does it know scores, but they may change only with what the caller can see.
        let now = (
            expected.remove("searched").unwrap(),
            Ok(answer.body["data"]["scores"].clone()),
        );
        if let Some(before) = self.last.take().filter(|before| before.0 == now.0)
            && model.may_read(&self.who, &self.note.agent)
        {
            assert_eq!(before.1, now.1, "{context}: scores, as {:?}", self.who);
        }
        self.last = Some(now);
    }

    fn expected(&self, model: &Model) -> BTreeMap<&'static str, Expected> {
        let (who, agent) = (&self.who, &self.note.agent);
        let mut visible = model.visible(who);
        visible.reverse();
        let active = |is_meant: &dyn Fn(&Note) -> bool| -> Vec<&Memory> {
            visible
                .iter()
                .copied()
                .filter(|memory| memory.is_active && is_meant(&memory.note))
                .collect()
        };
        let of_agent = active(&|note| note.agent == *agent);
        let is_searched = |note: &Note| {
            note.agent == *agent || model.reads.contains(&(agent.clone(), note.agent.clone()))
        };
        let searched = active(&is_searched);
        // With no agent named, a list keeps to the caller's own.
        let is_listed = |note: &Note| model.reaches(who, &note.agent);
        let among = |is_meant: &dyn Fn(&Note) -> bool| {
            Vec::from_iter(
                visible
                    .iter()
                    .copied()
                    .filter(|memory| is_meant(&memory.note)),
            )
        };
        let in_agent = |value: Value| {
            model
                .may_read(who, agent)
                .then_some(value)
                .ok_or("AGENT_NOT_AUTHORIZED")
        };
        let counted =
            |id: &str| json!({"id": id, "memoryCount": active(&|note| note.agent == id).len()});
        let agents: Vec<_> = model
            .agents
            .keys()
            .filter(|id| model.may_read(who, id))
            .map(|id| counted(id))
            .collect();
        let mut actors = BTreeMap::<&str, usize>::new();
        for actor in active(&|_| true)
            .iter()
            .filter_map(|memory| memory.note.actor)
        {
            *actors.entry(actor).or_default() += 1;
        }
        let actors: Vec<_> = actors
            .iter()
            .map(|(id, count)| json!({"id": id, "memoryCount": count}))
            .collect();
        let hits = |word: &str| -> Value {
            let holding = searched
                .iter()
                .filter(|memory| memory.note.content.contains(word));
            holding
                .map(|memory| json!({"memory": brief(memory)}))
                .collect()
        };
        let one = model.find(who, &self.id).ok();
        let preview = model.plan(who, self.note.clone(), None, None);
        BTreeMap::from([
            (
                "viewer",
                Ok(json!({"agentId": who.agent, "actorId": who.actor})),
            ),
            ("agent", Ok(in_agent(counted(agent)).unwrap_or_default())),
            ("agents", Ok(json!({"nodes": agents}))),
            ("actors", Ok(json!({"nodes": actors}))),
            (
                "memory",
                Ok(json!(one.map(|memory| in_full(model, who, memory)))),
            ),
            (
                "past",
                Ok(json!(
                    one.map(|memory| json!({"content": memory.note.content}))
                )),
            ),
            ("all", Ok(page(&among(&is_listed), 100))),
            // No field, but all that may bear on the scores.
            ("searched", Ok(page(&among(&is_searched), 1000))),
            (
                "recall",
                in_agent(json!(BTreeSet::from_iter(
                    searched.iter().map(|memory| memory.note.content)
                ))),
            ),
            ("ofAgent", in_agent(page(&of_agent, 3))),
            (
                "ofActor",
                Ok(page(
                    &active(&|note| note.actor == Some(self.actor) && is_listed(note)),
                    100,
                )),
            ),
            (
                "hotMemories",
                in_agent(of_agent.iter().map(|memory| brief(memory)).collect()),
            ),
            ("byVector", in_agent(hits(""))),
            ("byWord", in_agent(hits(self.word()))),
            (
                "previewWrites",
                preview.map(|plan| json!([{"duplicate": plan.duplicate}])),
            ),
        ])
    }
}

fn brief(memory: &Memory) -> Value {
    json!({"id": memory.id, "content": memory.note.content})
}

fn status(memory: &Memory) -> &str {
    if memory.is_active {
        "ACTIVE"
    } else {
        "SUPERSEDED"
    }
}

fn page(memories: &[&Memory], first: usize) -> Value {
    let node = |memory: &&Memory| json!({"id": memory.id, "content": memory.note.content, "status": status(memory)});
    json!({"totalCount": memories.len(), "nodes": memories.iter().take(first).map(node).collect::<Value>()})
}

fn in_full(model: &Model, who: &Who, memory: &Memory) -> Value {
    let Memory { id, note, .. } = memory;
    let end = |id| model.find(who, id).ok().map(brief);
    let edges = model
        .edges
        .iter()
        .filter(|(source, target, _)| source == id || target == id);
    let edges = edges.filter_map(|(source, target, kind)| {
        Some(json!({"kind": kind, "source": end(source)?, "target": end(target)?}))
    });
    let history = memory
        .history
        .iter()
        .map(|content| json!({"content": content}));
    json!({"id": id, "content": note.content, "actorId": note.actor, "sessionId": note.session, "status": status(memory),
           "agent": {"id": note.agent}, "history": history.collect::<Value>(), "relationships": edges.collect::<Value>()})
}
