//! What must be found, and exactly how much of the text it covers.

use super::{Category, assert_marked, material};

#[test]
fn cards_are_found() {
    assert_marked(
        Category::CreditCard,
        &[
            "«4111111111111111»",
            "use «4111 1111 1111 1111» 12/27 «123»",
            "«4111 1111 1111 1111» «123»",
            "«4111111111111111»|12|27|«123»",
            "«4111 1111 1111 1111», exp 12/27, CVV «123», thanks",
            "«3782 822463 10005» with security code «1234».",
            "CVV2: «123» or cvc=«456»",
            "The security code on my card is «737»",
            "card_security_code: «737»",
            "«4111111111111111», Prüfnummer «737»",
            "CVC 2024 annual report",
            "«4111111111111111» 250 dollars, then security code 1234 opens the door",
            "«4111-1111-1111-1111», «5555.5555.5555.4444»",
            "«4111 1111 1111 1111» «5555 5555 5555 4444»",
            "«4111111111111111» «5555555555554444»",
            "row 7 «3782 822463 10005»",
            "3,Ann,«6011111111111117»,12/27",
            "Visa «4222222222222»",
            "I placed an order. «4111111111111111»",
            "the card for this order is «4111 1111 1111 1111»",
            r#"{"log":"paid\n«4111111111111111»"}"#,
            "卡号«4111111111111111»です",
        ],
    );
}

#[test]
fn ssns_are_found() {
    assert_marked(
        Category::Ssn,
        &[
            "«123-45-6789»",
            "Ann, «987-65-4321», 1990",
            "SSN«123456789»",
            "social security number: «123 45 6789»",
            "«123456789» is my SSN",
            "tax id «123-45-6789»",
            "2024-01-15 «123-45-6789» 42",
        ],
    );
}

#[test]
fn ibans_are_found() {
    assert_marked(
        Category::Iban,
        &[
            "«DE89 3704 0044 0532 0130 00» BIC COBADEFF",
            "to «gb82west12345698765432».",
            "«FR14 2004 1010 0505 0001 3M02 606»",
            "«NL91ABNA0417164300»/«NO9386011117947»",
        ],
    );
}

#[test]
fn phones_in_a_telling_layout_need_no_words() {
    assert_marked(
        Category::Phone,
        &[
            "«415-555-2671» «415.555.2672» or «415 555 2673»",
            "«(555) 123-4567» 24 hours",
            "(«415-555-2671»)",
            "«415-555-2671» times vary",
            "«1-800-555-0199», «1 (800) 555-0199 ext. 12»",
            "«+44 20 7946 0958» 24 hours",
            "«+44 (0)20 7946 0958»; «(+33) 1 84 17 61 18»",
            "«+14155552671» «+919876543210»",
            "«+49 30/12345678», «+55 (11) 91234-5678», «+65 6123 4567»",
            "«020 7946 0958», «07700 900123», «06 12 84 56 78», «030/12345678»",
            "«090-1234-5678», «138 1234 5678», «8 (495) 123-45-67», «0044 20 7946 0958»",
            "at 10:30 «020 7946 0958»",
            "about my order, «415-555-2671»",
            "Orders: «415-555-0132»",
            "Ana: «+82 10-2000-0000»",
            "the phone on the order is «415-555-2671»",
            "请联系«415-555-2671»谢谢",
        ],
    );
}

#[test]
fn other_phones_are_found_by_their_words() {
    assert_marked(
        Category::Phone,
        &[
            "call «555-1234»",
            "text me at «4155552671»",
            "call Ann tomorrow on «98765 43210»",
            "my number is «5552671»",
            "Meine Nummer ist «0151 23456789»",
            "Mi número es «612 34 56 78»",
            "Mon numéro est le «06 21 45 67 88»",
            "Il mio numero è «3123456789»",
            "O meu número é «912 345 678»",
            "Mijn nummer is «0612345678»",
            "Мой номер «9161234567»",
            "Mijn telefoonnummer is «0612345678»",
            "Bel me op «0612345678»",
            "mon portable : «0621456788»",
            "Звоните по номеру «89161234567»",
            "電話番号は«０９０ー１２３４ー５６７８»です",
            "my no. is «4155550132»",
            "Il mio numero d'ordine è 3471234567",
            "我的号码是«13123456789»",
            "私の番号は«09012345678»です",
            "제 번호는 «01012345678»입니다",
            "Mi número de pedido es 612345678",
            "«4155552671» is my cell",
            "Tel.: «612 345 678», «612 345 679»",
            "Teléfono: «612345678»",
            "«6123 4567» (office)",
            r#"{"mobileNumber": "«9876543210»"}"#,
            "我的手机号是«13812345678»。",
        ],
    );
}

#[test]
fn emails_are_found() {
    assert_marked(
        Category::Email,
        &[
            "<«ann.o'neil+tag@mail.example.co.uk»>.",
            "'«ann@example.com»', «bob@163.com»",
            "«josé@bücher.example»",
            "mailto:«ann@example.technology»?subject=hi",
            "https://example.com/?to=«ann%40example.com»&x=1",
            "wait...«ann@example.com».Thanks",
            "‘«mary.o’connor@example.com»’",
            r"«maria\_lopez@example.com»",
            r"hi\n«ann@example.com»",
            "メールは«ann@example.jp»です",
        ],
    );
}

#[test]
fn ip_addresses_are_found_and_private_ones_are_a_category_of_their_own() {
    assert_marked(
        Category::IpAddress,
        &[
            "«198.51.100.5»:8080, «8.8.8.8».",
            "«203.0.113.7» - - [10/Oct/2025:13:55:36 +0000]",
            "login from «1.2.3.4»",
            "after the upgrade «203.0.113.7» is down",
            "«2001:db8::1», [«2001:db8::2»]:443",
            "src:«2001:0db8:85a3:0000:0000:8a2e:0370:7334»: refused",
            "::ffff:«192.0.2.33»",
            "地址«192.0.2.1»和«2001:db8::1»。",
        ],
    );
    let private = [
        "«192.168.1.1», «10.0.0.5»:8080",
        "«10.0.0.1»-«10.0.0.9» «172.16.4.0»/24",
        "please update «10.0.0.12» tonight",
        "updated the server to «10.0.0.5»",
        "ssh root@«10.1.2.3»",
        "«fe80::1»%eth0, «100.64.0.9», «fd12:3456::1»",
    ];
    assert_marked(Category::PrivateIp, &private);
    assert!(
        private
            .iter()
            .all(|text| !crate::pii::detect_pii(text).detected)
    );
}

#[test]
fn keys_are_found_by_their_prefix() {
    let prefixes = [
        ("mwk_", 91),
        ("sk-", 48),
        ("sk-ant-api03-", 90),
        ("sk-proj-", 60),
        ("sk_live_", 24),
        ("ghp_", 36),
        ("github_pat_", 82),
        ("glpat-", 20),
        ("xoxb-1234-", 24),
        ("AIza", 35),
        ("hf_", 34),
        ("npm_", 36),
    ];
    let mut texts = prefixes
        .map(|(prefix, len)| format!("use «{prefix}{}».", material(len)))
        .to_vec();
    texts.push(format!("密钥«AKIA{}»。", material(16).to_uppercase()));
    texts.push(format!("«eyJ{0}.eyJ{0}.{0}».", material(20)));
    assert_marked(Category::ApiKey, &texts);
}

#[test]
fn keys_are_found_by_their_name() {
    let key = material(32);
    assert_marked(
        Category::ApiKey,
        &[
            format!("Authorization: Bearer «{key}»"),
            format!("Authorization: Basic «{key}==»"),
            format!("AWS_SECRET_ACCESS_KEY=«{key}/+a»"),
            format!(r#"{{"apiKey": "«{key}»"}}"#),
            format!("my token is «{key}»."),
            format!("Cookie: theme=dark2024x; sid=«s%3A{key}.a1»; lang=en"),
            format!("Set-Cookie: session=«{key}==»; HttpOnly"),
            format!("JSESSIONID=«{key}»"),
            format!("Cookie: li_at=«{key}»"),
            format!("my session cookie is «s%3A{key}.a%2Bs»"),
            format!("curl -b 'session=«{key}»' x"),
            format!("cookies={{'sessionid': '«{key}»'}}"),
            format!("Cookie: .AspNetCore.Cookies=«{key}»"),
        ],
    );
}

#[test]
fn private_keys_are_found_whole_or_cut_short() {
    let armour = |edge| format!("-----{edge} RSA {} KEY-----", "PRIVATE");
    let (begin, end, line) = (armour("BEGIN"), armour("END"), material(64));
    assert_marked(
        Category::ApiKey,
        &[
            format!("key:\n«{begin}\n{line}\n{line}\nAB==\n{end}»\ndone"),
            format!(r#""«{begin}\n{line}\n{end}»\n""#),
            format!("«{begin}\n{line}\n{line}»\nand so on"),
            format!("it starts with {begin} and ends with {end}"),
        ],
    );
}

#[test]
fn urls_that_grant_access_are_found() {
    let key = material(24);
    assert_marked(
        Category::UrlWithToken,
        &[
            format!("see «https://example.com/reset?u=1&token={key}»."),
            format!("[link](«https://example.com/#access_token={key}»)"),
            format!("«https://example.com/f?X-Amz-Signature={key}»を開く"),
            format!("«https://hooks.slack.com/services/T01/B02/{key}»"),
            format!("«https://{key}@example.com/repo»"),
        ],
    );
}

#[test]
fn invisible_characters_and_other_digits_hide_nothing() {
    assert_marked(
        Category::Phone,
        &[
            "«４１５－５５５－２６７１»です",
            "\u{200B}«415\u{200B}-555-26\u{FEFF}71»\u{200B}",
            "word\u{200B}«415-555-2671»\u{200B}word",
            "«415\u{2011}555\u{2011}2671», «+44\u{A0}20\u{A0}7946\u{A0}0958»",
            "«٤١٥-٥٥٥-٢٦٧١»",
        ],
    );
    assert_marked(Category::Email, &["«a\u{200D}nn＠exam\u{AD}ple.com»"]);
}

#[test]
fn what_a_number_is_for_does_not_rename_it() {
    assert_marked(
        Category::CreditCard,
        &[
            "Card number for this order: «4111111111111111»",
            "Credit card for my hotel booking is «4111111111111111»",
            "Use my Visa card for the order «4111111111111111»",
            "About the order: «4111111111111111» is my card",
        ],
    );
    assert_marked(
        Category::Ssn,
        &[
            "SSN for the ticket: «123456789»",
            "Social security number on this claim is «123456789»",
        ],
    );
    assert_marked(
        Category::Phone,
        &[
            "My phone number for the booking is «4155552671»",
            "About the order: «415-555-2671» is my phone",
        ],
    );
}

#[test]
fn emails_in_other_scripts_are_found() {
    assert_marked(
        Category::Email,
        &[
            "«田中@example.com»",
            "メールは«田中@example.co.jp»です",
            "लिखें «कृष्ण@example.in»",
            "«ann@例子.com», «a@b.co»",
            "«ann@example.email»(work)",
        ],
    );
}
