//! What the demo orgs remember. All of it is made up.

use super::{AgentSample, Sample};
use crate::memory::{Category::*, RelationshipKind};

const SHARED: Option<&str> = None;
const ONE: Option<&str> = Some("traveller-1");
const TWO: Option<&str> = Some("traveller-2");
const THREE: Option<&str> = Some("traveller-3");
const CUSTOMER: Option<&str> = Some("customer-1");

pub const ORGS: [Sample; 2] = [
    Sample {
        org: "Demo Travel",
        agents: &[CONCIERGE, PLANNER],
    },
    Sample {
        org: "Demo Bakery",
        agents: &[COUNTER],
    },
];

/// It has one of everything: a redaction, a quarantined memory, a conflict, history and edges.
#[rustfmt::skip]
const CONCIERGE: AgentSample = AgentSample {
    name: "concierge",
    notes: &[
        (27, SHARED, Procedural, "refunds", "To refund a booking, check the fare rules, then open a ticket with the airline desk."),
        (25, SHARED, Procedural, "refunds", "Refunds for rail passes go straight to the operator and take ten working days."),
        (21, SHARED, Factual, "rail", "The night train from Vienna to Venice runs daily and has sleeper cabins."),
        (18, ONE, Preference, "flights", "Prefers aisle seats, and never wants a departure before nine."),
        (16, ONE, Factual, "food", "Is allergic to shellfish, so restaurant bookings should mention it."),
        (12, ONE, Episodic, "flights", "Missed a connection in Frankfurt; ticket QX-4417 covered the hotel."),
        (11, ONE, Preference, "flights", "Wants at least an hour between connecting flights."),
        (11, ONE, Episodic, "flights", "Had to run for the gate in Madrid, and the suitcase came a day late."),
        (9, TWO, Behavioral, "hotels", "Usually books on Sunday evenings and picks small hotels near a station."),
        (6, TWO, Episodic, "japan", "来週は札幌へ出張します。"),
        (4, TWO, Factual, "billing", "Receipts go to accounts@example.com at the end of each month."),
        (4, TWO, Factual, "billing", "Refunds should be paid into GB82 WEST 1234 5698 7654 32."),
        (4, ONE, Preference, "flights", "Would rather pay more for a direct flight than change planes in winter."),
        (3, THREE, Factual, "billing", "The hotel budget for work trips is 150 euros a night."),
        (2, THREE, Factual, "hotels", "Asked the hotel to call +44 20 7946 0958 if the room is ready early."),
        (2, TWO, Preference, "rail", "Takes the train whenever the journey is under six hours."),
        (1, THREE, Factual, "billing", "The hotel budget for work trips is 220 euros a night."),
        (0, SHARED, Episodic, "rail", "A rail strike is announced for Friday; offer affected travellers a free change."),
    ],
    revisions: &[(6, "Wants at least ninety minutes between connecting flights.")],
    replacements: &[(2, "The night train from Vienna to Venice now runs only from Thursday to Sunday.")],
    edges: &[
        (1, RelationshipKind::Specializes, 0),
        (6, RelationshipKind::DerivedFrom, 5),
        (6, RelationshipKind::DerivedFrom, 7),
        (12, RelationshipKind::Specializes, 6),
    ],
};

#[rustfmt::skip]
const PLANNER: AgentSample = AgentSample {
    name: "planner",
    notes: &[
        (23, SHARED, Procedural, "itineraries", "Leave the first afternoon of a long-haul trip free."),
        (18, SHARED, Factual, "japan", "Most ryokan serve dinner at a fixed hour, so guests should arrive by five."),
        (16, SHARED, Factual, "itineraries", "Many museums in Lisbon close on Mondays."),
        (11, ONE, Preference, "itineraries", "Likes one planned thing a day, and the rest left open."),
        (9, THREE, Behavioral, "hotels", "Often adds a weekend to a work trip."),
        (7, TWO, Preference, "food", "Looks for a covered market in every new city."),
        (6, TWO, Episodic, "japan", "Enjoyed the day trip to Otaru and wants to stay overnight next time."),
        (2, THREE, Behavioral, "rail", "Works on the train, and always reserves a table seat."),
        (1, ONE, Episodic, "itineraries", "Moved the spring trip to Porto back by a week."),
    ],
    revisions: &[],
    replacements: &[],
    edges: &[],
};

#[rustfmt::skip]
const COUNTER: AgentSample = AgentSample {
    name: "counter",
    notes: &[
        (14, SHARED, Procedural, "orders", "Cake orders need two days' notice and half the price up front."),
        (8, SHARED, Factual, "bread", "The rye sourdough is baked on Tuesdays and Saturdays only."),
        (3, CUSTOMER, Preference, "bread", "Likes the crust dark, and asks for the loaf unsliced."),
        (1, CUSTOMER, Episodic, "orders", "Ordered a lemon cake for twelve, to be collected on Saturday morning."),
    ],
    revisions: &[],
    replacements: &[],
    edges: &[],
};
