//! The two made-up orgs that `memward dev` starts with.

use chrono::{Duration, DurationRound, Utc};
use uuid::Uuid;

use crate::{
    access::{
        Permit, can,
        keys::{self, NewKey},
        orgs,
    },
    error::{Code, Result},
    gateway::Gateway,
    memory::{
        Category::{self, *},
        Label, Writer,
        relationships::Kind,
        write::input::{Fields, NewMemory},
    },
    tenant::{ActorId, Binding, OrgSettings, Scopes},
};

/// Days ago, the end user it is private to, category, tag and text.
type Note = (
    i64,
    Option<&'static str>,
    Category,
    &'static str,
    &'static str,
);

/// An org with one agent.
pub struct Sample {
    org: &'static str,
    agent: &'static str,
    notes: &'static [Note],
    /// Source and target, by their places among the notes.
    edges: &'static [(usize, Kind, usize)],
}

pub const ORGS: [Sample; 2] = [
    Sample {
        org: "Demo Travel",
        agent: "concierge",
        notes: &[
            (
                27,
                None,
                Procedural,
                "refunds",
                "To refund a booking, check the fare rules, then open a ticket with the airline desk.",
            ),
            (
                25,
                None,
                Procedural,
                "refunds",
                "Refunds for rail passes go straight to the operator and take ten working days.",
            ),
            (
                21,
                None,
                Factual,
                "rail",
                "The night train from Vienna to Venice runs daily and has sleeper cabins.",
            ),
            (
                18,
                Some("traveller-1"),
                Preference,
                "flights",
                "Prefers aisle seats, and never wants a departure before nine.",
            ),
            (
                16,
                Some("traveller-1"),
                Factual,
                "food",
                "Is allergic to shellfish, so restaurant bookings should mention it.",
            ),
            (
                12,
                Some("traveller-1"),
                Episodic,
                "flights",
                "Missed a connection in Frankfurt; ticket QX-4417 covered the hotel.",
            ),
            (
                11,
                Some("traveller-1"),
                Preference,
                "flights",
                "Wants at least ninety minutes between connecting flights.",
            ),
            (
                9,
                Some("traveller-2"),
                Behavioral,
                "hotels",
                "Usually books on Sunday evenings and picks small hotels near a station.",
            ),
            (
                6,
                Some("traveller-2"),
                Episodic,
                "japan",
                "来週は札幌へ出張します。",
            ),
            (
                4,
                Some("traveller-2"),
                Factual,
                "billing",
                "Receipts go to accounts@example.com at the end of each month.",
            ),
            (
                2,
                Some("traveller-2"),
                Preference,
                "rail",
                "Takes the train whenever the journey is under six hours.",
            ),
            (
                0,
                None,
                Episodic,
                "rail",
                "A rail strike is announced for Friday; offer affected travellers a free change.",
            ),
        ],
        edges: &[(1, Kind::Specializes, 0), (6, Kind::DerivedFrom, 5)],
    },
    Sample {
        org: "Demo Bakery",
        agent: "counter",
        notes: &[
            (
                14,
                None,
                Procedural,
                "orders",
                "Cake orders need two days' notice and half the price up front.",
            ),
            (
                8,
                None,
                Factual,
                "bread",
                "The rye sourdough is baked on Tuesdays and Saturdays only.",
            ),
            (
                3,
                Some("customer-1"),
                Preference,
                "bread",
                "Likes the crust dark, and asks for the loaf unsliced.",
            ),
            (
                1,
                Some("customer-1"),
                Episodic,
                "orders",
                "Ordered a lemon cake for twelve, to be collected on Saturday morning.",
            ),
        ],
        edges: &[],
    },
];

impl Sample {
    /// Returns a key that works, making the org and its sample if `known_key` does not.
    pub async fn ensure(
        &self,
        gateway: &Gateway,
        org: Uuid,
        known_key: Option<String>,
    ) -> Result<String> {
        if let Some(key) = known_key {
            match gateway.tenancy.authenticate(&key).await {
                Err(error) if error.code == Code::Unauthenticated => {}
                checked => return checked.map(|_| key),
            }
        }
        let caller = gateway.system(org);
        let replacement = NewKey {
            name: "dev key".into(),
            scopes: Scopes::of_an_org(),
            binding: Binding::default(),
        };
        let key = match keys::create(&caller.tenant, &replacement).await {
            Err(error) if error.code == Code::NotFound => {
                orgs::create(&caller.tenant, self.org, &OrgSettings::default()).await?
            }
            made => made?,
        };
        match Permit::<can::ManageAgents>::check(caller.clone())?
            .create_agent(self.agent)
            .await
        {
            Err(error) if error.code == Code::Conflict => {}
            agent => self.store(&Permit::check(caller)?, agent?.id).await?,
        }
        Ok(key.reveal())
    }

    async fn store(&self, writer: &Writer, agent_id: Uuid) -> Result<()> {
        let now = Utc::now()
            .duration_trunc(Duration::minutes(1))
            .unwrap_or_default();
        let memory = |&(days_ago, actor, category, tag, text): &Note| {
            Ok(NewMemory {
                agent_id,
                actor: actor
                    .map(|actor| ActorId::parse("actorId", actor))
                    .transpose()?,
                session_id: None,
                observed_at: Some(now - Duration::days(days_ago)),
                expires_at: None,
                idempotency_key: None,
                fields: Fields {
                    content: Some(text.into()),
                    tags: Some(vec![tag.into()]),
                    labels: Some(vec![Label::certain(category)]),
                    ..Fields::default()
                },
            })
        };
        let stored = writer
            .remember(self.notes.iter().map(memory).collect::<Result<_>>()?)
            .await?;
        for &(source, kind, target) in self.edges {
            if let (Some(source), Some(target)) = (&stored[source].memory, &stored[target].memory) {
                writer.relate(source.id, target.id, kind).await?;
            }
        }
        Ok(())
    }
}
