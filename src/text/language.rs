//! The languages whose words can be stemmed.

use rust_stemmers::Algorithm;

macro_rules! languages {
    ($($(#[$attribute:meta])* $variant:ident $name:literal,)*) => {
        /// Chooses the stemmer and the stop words. Text in any script is indexed under each.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum Language {
            $(#[doc = concat!(stringify!($variant), ".")] $(#[$attribute])* $variant,)*
            /// No stemming and no stop words.
            None,
        }

        impl Language {
            /// Every language, in the order of their names, and then `None`.
            pub const ALL: [Self; 1 + [$($name),*].len()] = [$(Self::$variant,)* Self::None];

            /// Its English name, in lower case.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::None => "none",
                }
            }

            pub(super) fn algorithm(self) -> Option<Algorithm> {
                match self {
                    $(Self::$variant => Some(Algorithm::$variant),)*
                    Self::None => None,
                }
            }
        }
    };
}

languages! {
    Arabic "arabic",
    Danish "danish",
    Dutch "dutch",
    #[default]
    English "english",
    Finnish "finnish",
    French "french",
    German "german",
    Greek "greek",
    Hungarian "hungarian",
    Italian "italian",
    Norwegian "norwegian",
    Portuguese "portuguese",
    Romanian "romanian",
    Russian "russian",
    Spanish "spanish",
    Swedish "swedish",
    Tamil "tamil",
    Turkish "turkish",
}

impl Language {
    /// The language with this [`name`](Self::name), in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        (Self::ALL.into_iter()).find(|language| language.name().eq_ignore_ascii_case(name))
    }
}
