//! What counts for and against a memory. Each signal is a number, and a weighted sum of them is its evidence.
//!
//! The rough signals are worked out for every memory, and choose the few that get the fine ones too.

/// The part of a score's explanation that a signal goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Vector,
    Text,
    Context,
    Speaker,
    Date,
    /// What the memory is, whatever is asked. It scales the other parts.
    Kind,
}

macro_rules! signals {
    ($(#[doc = $doc:literal])* $group:ident { $($(#[doc = $about:literal])* $name:ident: $part:ident,)+ }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
        pub struct $group {
            $($(#[doc = $about])* pub(super) $name: f32,)+
        }

        impl $group {
            pub const NAMES: &[&str] = &[$(stringify!($name)),+];

            /// Each signal's value, or its weight, with the part that it explains.
            pub fn each(&self) -> [(f32, Part); Self::NAMES.len()] {
                [$((self.$name, Part::$part)),+]
            }

            #[inline]
            pub(super) fn weighed(&self, weights: &Self) -> f32 {
                0.0 $(+ self.$name * weights.$name)+
            }
        }
    };
}

signals! {
    /// The signals that every memory gets.
    Rough {
        /// Nearness, leaving out what the whole scope is about.
        distinct_meaning: Vector,
        /// BM25 for short texts, as a share of the question.
        words: Text,
        /// BM25 for long texts, as far as the model cannot read the question.
        unread_words: Text,
        /// What the turn before has beyond this one.
        meaning_before: Context,
        words_before: Context,
        /// The same for the turn after.
        meaning_after: Context,
        words_after: Context,
        /// The question names who said it.
        speaker: Speaker,
        near_date: Date,
        /// How much longer than a long text it is, if it is a turn.
        excess_length: Kind,
        /// A model said it, and the question is not about what the model said.
        by_assistant: Kind,
        /// It is a turn in which someone tells of themselves.
        first_person: Kind,
    }
}

signals! {
    /// The signals that only the shortlist gets.
    Fine {
        /// The nearness of a turn's opening, which mostly has its point, or of any other memory's best passage.
        meaning: Vector,
        /// The cosine once the scope's subject is taken from both sides.
        centred_meaning: Vector,
        /// In a small scope meaning counts for more and words for less, as their rarity cannot be told.
        meaning_among_few: Vector,
        rare_words_among_few: Text,
        /// The share of the question's terms that it holds.
        coverage: Text,

        /// The same, as far as the model cannot read the question.
        unread_coverage: Text,

        /// Grows with the number of rare terms held, however long the question is.
        rare_words: Text,
        unread_rare_words: Text,

        /// The terms that it lacks and a turn near it has.
        lent_by_question: Context,
        lent_before: Context,
        lent_after: Context,
        lent_widely: Context,
        /// What the best of the wider context has beyond it.
        meaning_widely: Context,
        words_earlier: Context,
        /// The same for the turn two before.
        meaning_two_before: Context,
        /// The question asks for a number, or a time, and it has one.
        has_number: Kind,
        has_time: Kind,
        length_of_long_turn: Kind,
        length_of_turn: Kind,
        asks: Kind,
        opens_session: Kind,
    }
}
