//! Words too common to be worth an index row.
//!
//! The lists are short on purpose: BM25 discounts a common word anyway, while a dropped word can
//! never be found. They leave out words that are also names or nouns (will, may, can, us).

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use super::{Language, normalize::fold};

static STOP_WORDS: LazyLock<HashMap<Language, HashSet<String>>> = LazyLock::new(|| {
    let folded = |language| list(language).split_whitespace().map(fold).collect();
    (Language::ALL
        .into_iter()
        .map(|language| (language, folded(language))))
    .collect()
});

pub(super) fn is_stop_word(folded: &str, language: Language) -> bool {
    STOP_WORDS[&language].contains(folded)
}

/// Whether a stop word in capitals is an acronym even when the whole text is in capitals.
pub(super) fn is_acronym(folded: &str) -> bool {
    matches!(folded, "it" | "who")
}

fn list(language: Language) -> &'static str {
    match language {
        Language::English => {
            "a an the this that these those and or but if so than then as \
             of to in on at by for from with into about \
             i me my we our you your he him his she her it its they them their there \
             am is are was were be been being do does did has have had would could should \
             not dont doesnt didnt isnt arent wasnt werent hasnt havent \
             what when where which who whom why how"
        }
        Language::Arabic => "في من إلى عن مع هذا هذه ذلك التي الذي هو هي و أو أن",
        Language::Danish => "og i at en et den det de der som til på af med er var har jeg du",
        Language::Dutch => "de het een en of van in op te aan met voor dat die is zijn ik je",
        Language::Finnish => "ja tai on oli ovat että se ne kun mutta minä sinä hän",
        Language::French => {
            "le la les un une des de du au aux et ou à en dans pour par sur avec que qui \
             je tu il elle nous vous ils elles ce se ne est sont l d j n qu"
        }
        Language::German => {
            "der die das den dem des ein eine einen einem einer und oder in im an am auf zu zum \
             zur von mit für ist sind hat ich du er sie es wir dass"
        }
        Language::Greek => {
            "ο η το οι τα του της των τον την και να σε με για από στο στη στην είναι"
        }
        Language::Hungarian => "a az egy és vagy hogy is de ez",
        Language::Italian => {
            "il lo la i gli le un una di a da in con su per e o che del della al nel l dell all"
        }
        Language::Norwegian => "og i å en et den det de som til på av med er var har jeg du",
        Language::Portuguese => {
            "o a os as um uma de do da dos das em no na por para com e ou que se"
        }
        Language::Romanian => "și sau un o de la în pe cu din pentru că este sunt",
        Language::Russian => "и в во на с со к по из у о а но что как это я ты он она мы вы они",
        Language::Spanish => "el la los las un una de del a al en por para con y o que se es su lo",
        Language::Swedish => "och i att en ett den det de som till på av med jag du",
        Language::Turkish => "ve veya ile bir bu da de mi için",
        Language::Tamil | Language::None => "",
    }
}
