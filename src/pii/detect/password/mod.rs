//! Passwords. They have no layout, so they are known by what names them. The less that says that
//! a value follows, the more the value must look like one.

mod extent;
mod value;

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use self::value::Form;
use super::scan::{Found, Text};
use super::{Category, context::is_letter};

/// Each begins with one of a few literals, which lets a search skip many bytes at a time.
const WORDS: &str = "(?:pass|Pass|PASS)(?i-u:word|wort|wd|phrase|code)?|pwd?|Pwd?|PWD?|[Kk]ennwort|[Mm]ot de passe\
    |[Ss]enha|SENHA|[Ww]achtwoord|[Cc]ontraseña|[Пп]ароль|密码|密碼|パスワード|비밀번호";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        "{WORDS}|IDENTIFIED BY|identified by|SecureString| -[upaP]| --user|[Ll]ogin:|[Cc]red(?:ential)?s|auth=\\(|BasicAuth\\("
    ))
});
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        "(?:{WORDS})(?i-u:s|\\d|[ _-]?(?:confirm(?:ation)?|value|old|new|current))?$"
    ))
});

/// What leads from a name to its value. The groups are in the order of [`FORMS`].
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?xi) ^ (?: [_-]?confirm(?:ation)? | [12] )?
  (?: # A name and a value side by side: arguments, or the two fields of an entry.
      ( \( | ["'],\ ? | :\ [&\w\[\]'<>\ ]{2,24}\ =\ (?:b|r)? ) ["']
    | ( ["']? (?: ,?\s+["']?value["']?\ ?[:=]\ ? ) )
    | (?: \\?["'] \]? | \*\* | ` )?
      (?: ( :\ *\r?\n | \ +\|\ + )
        | (?: \ (?: for | of | on | at | für | de | du | del | para | do | da | от ) (?: \ [^\s:=,]*[^\s:=,.!?] ){1,4}? )??
          (?: (=) | (\ *(?: := | => | = )\ *) | (\ *:(?:\*\*)?[\ \t]* | \ -\ | >)
            | ( (?: \ is | \ was | \ to | ['’]s ) (?: \ (?: now | still | just ) )? :? \ + | \ (?: has\ been | was | is )\ (?: set | reset | changed )\ to\ )
            | (\ (?: ist | lautet | es | est | è | é | это | — ) :? \ + | \ ?(?: 是 | 为 | 為 | は | 는 ):?\ ? ) )
        | (\ ) ) )"#,
    )
});
const FORMS: [Form; 9] = [
    Form::Quoted,
    Form::Field,
    Form::Beside,
    Form::Setting,
    Form::Code,
    Form::Field,
    Form::Sentence,
    Form::Beside,
    Form::Beside,
];

/// The end of the words that lead up to the name in "X is my password" and "use X as the password".
static LEAD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(\S+) (?:is|as) (?:my|the|your|his|her|our) (?:new |wifi |admin )?$")
});
/// What follows the name in "login: ana / X" and in `auth=("ana", "X")`.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^(?:(?::| are| is)? [\w.@+-]{1,64} ?/ ?|["'][\w.@+-]{1,64}["'], ?)"#)
});

pub(super) fn find(text: Text, found: &mut Found) {
    if is_label(text) && value::is_password(text.text.trim(), Form::Quoted, true) {
        found.add(Category::Password, 0..text.text.len());
    }
    // Most pieces of tags and metadata are too short to hold a name and a value.
    if text.text.len() < "pw=abc".len() {
        return;
    }
    let mut from = 0;
    while let Some(name) = NAME.find_at(text.text, from) {
        let value = match name.as_str() {
            flag if flag.starts_with(" -") => after_flag(text, name.range()),
            "login:" | "Login:" | "creds" | "Creds" | "credentials" | "Credentials" | "auth=("
            | "BasicAuth(" => PAIR
                .find(&text.text[name.end()..])
                .and_then(|user| extent::value_at(text, name.end() + user.end(), "", Form::Beside)),
            _ => after_name(text, name.range()).or_else(|| before_name(text, name.start())),
        };
        from = value.as_ref().map_or(0, |value| value.end).max(name.end());
        value
            .into_iter()
            .for_each(|value| found.add(Category::Password, value));
    }
}

fn is_label(Text { text, label }: Text) -> bool {
    let name = Some(label)
        .filter(|label| !label.is_empty())
        .and_then(|label| LABEL.find(label));
    name.is_some_and(|name| {
        let head = &label[..name.start()];
        !is_ambiguous(name.as_str())
            || head.is_empty() && text.contains(char::is_alphabetic)
            || is_of_an_account(head)
    })
}

/// A boarding pass, a test that passes, a word's end, or the working directory.
fn is_ambiguous(name: &str) -> bool {
    ["pass", "pw"]
        .iter()
        .any(|word| name.eq_ignore_ascii_case(word))
        || name == "PWD"
}

/// Whether what comes before such a name settles it, as in `DB_PASS` and `--pass`.
fn is_of_an_account(head: &str) -> bool {
    let owner = head
        .trim_end_matches(['_', '-', '.'])
        .rsplit(|c: char| !c.is_ascii_alphabetic())
        .next()
        .unwrap_or_default();
    let owners = [
        "db", "user", "admin", "root", "smtp", "mail", "ftp", "mysql", "pg", "postgres", "redis",
        "auth", "require", "store", "key", "wifi", "default",
    ];
    head.ends_with("--") || owners.iter().any(|known| owner.eq_ignore_ascii_case(known))
}

fn after_name(text: Text, name: Range<usize>) -> Option<Range<usize>> {
    let (head, word) = (text.line_before(name.start, 128), &text.text[name.clone()]);
    let tail = &text.text[name.end..text.text.floor_char_boundary(name.end + 128)];
    let link = LINK.captures(tail)?;
    let (group, matched) = link
        .iter()
        .skip(1)
        .enumerate()
        .find_map(|(group, matched)| Some((group, matched?)))?;
    let (mut form, start) = (FORMS[group], name.end + matched.end());
    let lower = head.to_ascii_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    if is_ambiguous(word) && !is_of_an_account(head) {
        let is_meant =
            word.eq_ignore_ascii_case("pw") || says(&["user", "login", "uid=", "account"]);
        if !is_meant || head.ends_with(is_letter) || head.ends_with(['_', '-']) {
            return None;
        }
    }
    let is_option = head
        .rsplit(' ')
        .next()
        .is_some_and(|word| word.starts_with("--") && !word.starts_with("--no"));
    let needs_quotes = word.eq_ignore_ascii_case("identified by") || word == "SecureString";
    let is_something_else = match &link[0] {
        // A closing tag, a path in code, or sudo's own words.
        _ if head.ends_with("</")
            || tail.starts_with("::")
            || head.ends_with("NO")
            || head.starts_with("[sudo]") =>
        {
            true
        }
        _ if needs_quotes => !matches!(text.at(start), b'\'' | b'"'),
        // Of calls, only a setter is given the password. In a list, the next item is another name.
        call if call.starts_with('(') => !["set", "with", "with_", "set_", "."]
            .iter()
            .any(|verb| lower.ends_with(verb)),
        list if list.contains(',') && form == Form::Quoted => !head
            .trim_end_matches(|c: char| c.is_alphanumeric() || "_.-".contains(c))
            .trim_end_matches(['"', '\''])
            .ends_with('('),
        to if to.ends_with(" to ") => {
            !says(&["chang", "set", "updat"]) && !to.contains("set") && !to.contains("changed")
        }
        tag if tag.ends_with('>') && form == Form::Field => !head
            .trim_end_matches(|c: char| c.is_alphanumeric() || "_:-".contains(c))
            .ends_with('<'),
        _ => false,
    };
    if &link[0] == " " && (is_option || head.ends_with("require") || head.starts_with("ENV ")) {
        form = Form::Argument;
    } else if form == Form::Sentence && word.eq_ignore_ascii_case("wachtwoord") {
        form = Form::Beside;
    }
    (!is_something_else).then(|| extent::value_at(text, start, head, form))?
}

fn before_name(text: Text, name: usize) -> Option<Range<usize>> {
    let head = text.line_before(name, 300);
    let value = LEAD
        .captures(head)
        .filter(|_| text.text[name..].starts_with("password"))?
        .get(1)?;
    let start = name - head.len() + value.start();
    value::is_password(value.as_str(), Form::Beside, true).then(|| start..start + value.len())
}

/// The value of an option that these programs take a password in.
fn after_flag(text: Text, flag: Range<usize>) -> Option<Range<usize>> {
    let head = text.line_before(flag.start, 400);
    let runs = |programs: &[&str]| programs.iter().any(|program| head.contains(program));
    let is_apart = matches!(text.at(flag.end), b' ' | b'=');
    let start = flag.end + usize::from(is_apart);
    let is_meant = match &text.text[flag.clone()] {
        " -p" if is_apart => {
            head.ends_with("sshpass") || runs(&["docker login", "az login", "mongosh"])
        }
        " -p" => runs(&["mysql", "mariadb"]),
        " -P" => runs(&["sqlcmd"]),
        " -a" => is_apart && runs(&["redis-cli"]),
        // A command may go on over several lines.
        _ => {
            text.text[text.text.ceil_char_boundary(flag.start.saturating_sub(400))..flag.start]
                .contains("curl")
                && is_apart
        }
    };
    let mut value = is_meant.then(|| extent::value_at(text, start, head, Form::Argument))??;
    if text.text[flag].contains('u') {
        value.start += text.text[value.clone()].find(':')? + 1;
    }
    value::is_password(&text.text[value.clone()], Form::Argument, true).then_some(value)
}
