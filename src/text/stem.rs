//! Reduces a folded word to its stem.
//!
//! Accents are gone before stemming, so that a word gives one term however it was typed. But the
//! Snowball rules look for accented endings. So the likely accents are put back, judging from the
//! folded word alone, and the stem is folded again.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use rust_stemmers::Stemmer;

use super::{Language, MAX_TERM_BYTES, normalize::fold};

/// Each language's accented endings, after their folded forms, longest first.
static ENDINGS: LazyLock<HashMap<Language, Vec<(String, &str)>>> = LazyLock::new(|| {
    let endings = |language| {
        let accented = accented_endings(language).split_whitespace();
        let mut endings: Vec<_> = accented.map(|ending| (fold(ending), ending)).collect();
        endings.sort_by_key(|(folded, _)| std::cmp::Reverse(folded.len()));
        (language, endings)
    };
    Language::ALL.into_iter().map(endings).collect()
});

pub(super) fn stem(folded: &str, language: Language) -> String {
    let is_word = folded.len() <= MAX_TERM_BYTES && !folded.contains(char::is_numeric);
    let Some(algorithm) = language.algorithm().filter(|_| is_word) else {
        return folded.to_owned();
    };
    let mut stem = fold(&Stemmer::create(algorithm).stem(&with_accents(folded, language)));
    // An ending that cannot be told from its unaccented twin (comió, precio) leaves its first vowel.
    if stem.len() > 3 && stem.ends_with(leftover_vowels(language)) {
        stem.pop();
    }
    if stem.is_empty() {
        folded.to_owned()
    } else {
        stem
    }
}

fn with_accents(folded: &str, language: Language) -> Cow<'_, str> {
    let restored = ENDINGS[&language].iter().find_map(|(plain, accented)| {
        let base = folded.strip_suffix(plain).filter(|base| base.len() > 1)?;
        Some(format!("{base}{accented}"))
    });
    let word = restored.map_or(Cow::Borrowed(folded), Cow::Owned);
    match language {
        Language::Turkish => Cow::Owned(harmonize(&word)),
        // An umlaut may be typed as two letters: Köln, Koeln.
        Language::German => Cow::Owned(
            word.replace("ae", "a")
                .replace("oe", "o")
                .replace("ue", "u"),
        ),
        _ => word,
    }
}

fn accented_endings(language: Language) -> &'static str {
    match language {
        Language::French => "ée ées ité ités ière ières ièrement èrent âmes âtes îmes",
        Language::Hungarian => "ból ról tól nál nél ért ként át ét",
        Language::Italian => "erà irà",
        Language::Portuguese => {
            "ação ações ável ível ência ências ância ávamos íamos aríamos eríamos iríamos \
             ássemos êssemos íssemos áramos arão erão irão"
        }
        Language::Romanian => {
            "ează ească ându eşte eşti ăm aţi eţi iţi ând ităţi ităţii ităţile aţia aţie aţiei aţii aţiile aţiilor ară"
        }
        Language::Spanish => {
            "ación ución logía logías ían íamos íais ábamos áramos iéramos iésemos áis éis \
             aría arías arían aríamos ería erías erían eríamos iría irías irían iríamos \
             aré eré iré erá irá erán irán erás irás"
        }
        Language::Turkish => "miş muş",
        _ => "",
    }
}

fn leftover_vowels(language: Language) -> &'static [char] {
    match language {
        Language::Hungarian => &['a', 'e'],
        Language::Portuguese | Language::Spanish => &['i'],
        _ => &[],
    }
}

/// The Turkish rules remove a suffix only if its vowels agree with the stem's, front or back.
/// Of the vowels that tell which, only `a` and `e` survive folding.
fn harmonize(word: &str) -> String {
    let last = word.chars().rfind(|c| matches!(c, 'a' | 'e'));
    let mut after_vowel = false;
    let restore = |c| {
        let restored = match (c, last) {
            ('i', Some('a')) => 'ı',
            ('o', Some('e')) => 'ö',
            ('u', Some('e')) => 'ü',
            ('g', _) if after_vowel => 'ğ',
            _ => c,
        };
        after_vowel = "aeiou".contains(c);
        restored
    };
    word.chars().map(restore).collect()
}
