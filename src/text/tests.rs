use super::{
    Language::{
        English, Finnish, French, German, Greek, Hungarian, Italian, Portuguese, Romanian, Russian,
        Spanish, Swedish, Turkish,
    },
    *,
};

/// How many of the query's terms the text is indexed under.
fn shared(query: &str, text: &str, language: Language) -> usize {
    let indexed = terms(text, language).counts;
    let wanted = query_terms(query, language);
    indexed
        .iter()
        .filter(|(term, _)| wanted.contains(term))
        .count()
}

fn finds(query: &str, text: &str) -> bool {
    shared(query, text, English) > 0
}

fn english(text: &str) -> String {
    query_terms(text, English).join(" ")
}

/// Each comma-separated group of words must give one and the same list of terms.
#[track_caller]
fn assert_same_terms(groups: &str, language: Language) {
    for group in groups.split(',') {
        let mut lists: Vec<_> = (group.split_whitespace())
            .map(|word| query_terms(word, language))
            .collect();
        lists.dedup();
        assert!(
            lists.len() == 1 && !lists[0].is_empty(),
            "{language:?} {group}: {lists:?}"
        );
    }
}

#[test]
fn prose_gives_one_sorted_term_for_each_content_word() {
    let found = terms("I've walked the dogs, and she's walking to Mel's.", English);
    let expected = [("dog", 1), ("mel", 1), ("walk", 2)].map(|(term, n)| (term.to_owned(), n));
    assert_eq!(found.counts, expected);
    assert_eq!(found.length, 4);
}

#[test]
fn case_accents_and_width_are_ignored_in_every_language() {
    for language in Language::ALL {
        assert_same_terms(
            "café cafe CAFÉ cafe\u{301} ｃａｆｅ ca\u{AD}fé, Straße strasse STRAẞE, Łódź lodz, \
             Søren soren, Đà da, ısı ISI isi, İzmir izmir, ﬁn fin, œuvre oeuvre, Việt viet, \
             ΟΔΟΣ οδός, ёлка ЕЛКА, שָׁלוֹם שלום, كَتَبَ كتب, ｶﾞｽ ガス, Acme™ acme, mangées mangees",
            language,
        );
    }
}

#[test]
fn marks_that_make_another_letter_are_kept() {
    for (one, other) in [("ガス", "カス"), ("कुल", "कल"), ("ดี", "ดู"), ("мой", "мои")]
    {
        assert!(!finds(one, other), "{one}");
    }
}

#[test]
fn inflections_meet_with_or_without_their_accents() {
    for (language, groups) in [
        (
            English,
            "run runs running, Caroline Caroline's Caroline’s CAROLINE'S, dogs' dog",
        ),
        (
            French,
            "manger mangé mangée mangees mangèrent, hôtel l'hôtel hotels, premier première",
        ),
        (
            Spanish,
            "información informacion informaciones, comer comió comia comían, precio precios",
        ),
        (
            Portuguese,
            "informação informacao informações, falar falávamos falarão",
        ),
        (
            Italian,
            "parlare parlerà parlera parlato, numero numeri, albergo l'albergo",
        ),
        (German, "Haus Häuser hauser Häusern"),
        (Swedish, "björn björnar bjornarna"),
        (Finnish, "kylä kylässä kylassa"),
        (Hungarian, "ház házból hazbol házban, alma almát almák"),
        (Romanian, "lucra lucrează lucreaza lucrând"),
        (
            Turkish,
            "kitap kitapları KİTAPLARI kitabı, göz gözler gozlerde, çocuk çocuğu",
        ),
        (Russian, "новый новая новой, книга книги"),
        (Greek, "δρόμος δρόμοι ΔΡΟΜΟΥ"),
    ] {
        assert_same_terms(groups, language);
    }
    assert_eq!(query_terms("the dogs", Language::None), ["the", "dogs"]);
}

#[test]
fn stop_words_go_unless_they_are_names_or_all_there_is() {
    assert_eq!(
        english("When did Will go to the US in May?"),
        "will go us may"
    );
    assert_eq!(english("It is what IT told the WHO"), "it told who");
    assert_eq!(english("A lack of vitamin A"), "lack vitamin a");
    assert_eq!(english("SHE WORKS IN IT"), "work it");
    assert_eq!(english("I don’t swim"), "swim");
    assert!(finds("the who", "The Who") && finds("to be", "To be, or not to be"));
}

#[test]
fn an_identifier_is_found_whole_joined_or_by_its_parts() {
    for text in [
        "ticket QX-4417.",
        "QX4417",
        "qx_4417",
        "QX‑4417",
        "fix/QX-4417-login",
        "件QX-4417を",
    ] {
        for query in ["QX-4417", "qx4417", "4417"] {
            assert!(finds(query, text), "{query} in {text}");
        }
    }
    for query in [
        "retry",
        "max_retry_count",
        "maxRetryCount",
        "config",
        "toml",
    ] {
        assert!(
            finds(query, "set max_retry_count in config.toml"),
            "{query}"
        );
    }
    assert!(finds("obrien", "O’Brien's") && finds("emails", "e-mail") && finds("1000", "$1,000"));
    assert!(!finds("314", "3.14"));
}

#[test]
fn an_exact_identifier_matches_more_than_its_parts_at_the_same_length() {
    let (exact, scattered) = ("ticket QX-4417", "QX ticket 4417");
    for query in ["QX-4417", "qx4417"] {
        assert!(shared(query, exact, English) > shared(query, scattered, English));
    }
    assert_eq!(
        terms(exact, English).length,
        terms(scattered, English).length
    );
}

#[test]
fn signs_tell_programming_languages_apart() {
    assert_eq!(english("C, C++, c# or F♯; C++17"), "c c++ c# f# 17");
}

#[test]
fn words_are_found_in_scripts_without_spaces() {
    for (query, text) in [
        ("札幌", "来週は札幌へ出張します"),
        ("コーヒー", "毎朝コーヒーを飲む"),
        ("猫", "我有一只猫咪"),
        ("我的猫叫什么", "邻居养猫"),
        ("iphone", "新しいiPhoneを買った"),
        ("กาแฟ", "ฉันชอบดื่มกาแฟทุกเช้า"),
        ("น้ำ", "ฉันดื่มน้ำเย็น"),
        ("서울", "내일 서울에서 만나요"),
        ("서울은", "내일 서울에서 만나요"),
        ("집에", "새 집을 샀다"),
    ] {
        assert!(finds(query, text), "{query}");
    }
    assert!(!finds("京都", "東京に住む"));
}

#[test]
fn punctuation_is_never_syntax() {
    assert_eq!(
        english(r#"-cat & !"dog" | (bird:*) <-> fish\%"#),
        "cat dog bird fish"
    );
    assert_eq!(terms("?! ... \0 __", English), Terms::default());
}

#[test]
fn emoji_are_terms_whatever_their_tone_or_style() {
    assert_eq!(english("pizza🍕🍕 👍🏽 ❤️ 🇵🇹🇯🇵"), "pizza 🍕 👍 ❤ 🇵🇹 🇯🇵");
}

#[test]
fn a_placeholder_gives_only_its_kind() {
    assert_eq!(
        english("to[REDACTED-email].[REDACTED-phone]"),
        "email phone"
    );
}

#[test]
fn a_very_long_word_matches_only_itself() {
    let long = "й".repeat(500);
    assert!(finds(&format!("{long}а"), &format!("see {long}а")));
    assert!(!finds(&format!("{long}а"), &format!("see {long}б")));
}

#[test]
fn a_long_text_is_indexed_to_its_end_and_a_long_query_is_cut() {
    let text = format!("{} zebra", "x ".repeat(70_000));
    let expected = [("x".to_owned(), u16::MAX), ("zebra".to_owned(), 1)];
    assert_eq!(terms(&text, English).counts, expected);

    let numbers: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    assert_eq!(
        query_terms(&numbers.join(" "), English),
        numbers[..MAX_QUERY_TERMS]
    );
}

#[test]
fn languages_are_found_by_name() {
    for language in Language::ALL {
        assert_eq!(Language::from_name(language.name()), Some(language));
    }
    assert_eq!(Language::default().name(), "english");
    assert_eq!(Language::from_name("klingon"), None);
}

const ALPHABETS: [&str; 11] = [
    "abcdeilmnorstuy",
    "AEÉİIßłøñçãéèıiğsnt",
    "abQX0123456789-_.'+#,",
    "абвеийёлмностыья",
    "αβεηιμνοπρστυωάέςΣ",
    "ابتسكلمنهويةأَ",
    "கஙசடதநபமயரலவளனாிுைொ்",
    "札幌東京猫はへをカガスー",
    "กดนมฟาแ่้ีำ",
    "서울집에은을",
    "🍕👍🏽❤\u{FE0F}\u{200D}🇵🇹",
];

fn random_word(rng: &mut fastrand::Rng) -> String {
    let alphabet: Vec<char> = rng.choice(ALPHABETS).unwrap().chars().collect();
    let length = if rng.u8(..30) == 0 {
        90
    } else {
        rng.usize(1..10)
    };
    (0..length)
        .map(|_| *rng.choice(&alphabet).unwrap())
        .collect()
}

#[test]
fn any_word_of_a_text_finds_it() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let language = rng.choice(Language::ALL).unwrap();
        let words: Vec<_> = (0..6).map(|_| random_word(&mut rng)).collect();
        let text = words.join(rng.choice([" ", ", ", "\n", " (", "/"]).unwrap());
        let indexed = terms(&text, language).counts;
        for word in &words {
            let alone = tokens(word, language, Side::Query);
            if alone.iter().all(|token| token.role == Role::Stop) {
                continue;
            }
            let wanted = query_terms(word, language);
            assert!(
                indexed.iter().any(|(term, _)| wanted.contains(term)),
                "{language:?}: {word:?} in {text:?}"
            );
        }
    }
}

#[test]
fn any_text_gives_terms_that_are_fit_to_store() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let mut text = String::new();
        for _ in 0..rng.usize(..12) {
            match rng.u8(..4) {
                0 => text.push(rng.char(..)),
                1 => text.push(rng.char(..'\u{3400}')),
                2 => text.push(rng.char(..='@')),
                _ => text.push_str(&random_word(&mut rng)),
            }
        }
        let language = rng.choice(Language::ALL).unwrap();
        let Terms { counts, length } = terms(&text, language);
        assert!(counts.is_sorted_by(|a, b| a.0 < b.0), "{text:?}");
        assert_eq!(length == 0, counts.is_empty(), "{text:?}");
        for (term, count) in &counts {
            assert!((1..=MAX_TERM_BYTES).contains(&term.len()), "{text:?}");
            assert!(*count > 0 && !term.contains(char::is_control), "{text:?}");
        }
        for term in query_terms(&text, language) {
            assert!(
                counts.iter().any(|(indexed, _)| *indexed == term),
                "{text:?}"
            );
        }
    }
}

#[test]
fn a_title_made_of_common_words_is_found() {
    assert_eq!(shared("The Who", "We saw The Who in Leeds", English), 2);
    assert!(finds("her", "My favourite film is Her"));
    assert!(!finds("The Who", "Ana: Who took the keys?"));
}
