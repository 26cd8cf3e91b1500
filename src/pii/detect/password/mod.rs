//! Passwords. They have no layout, so they are known by what names them. The less that says that
//! a value follows, the more the value must look like one.

mod extent;
mod value;

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use self::value::Form;
use super::scan::{Found, Text};
use super::{Category, context::is_letter};

const WORDS: &str = "(?i-u:pass(?:word|wort|wd|phrase|code)?|pwd|kennwort|mot de passe|senha|wachtwoord)\
    |(?i:contraseña|пароль)|密码|密碼|パスワード|비밀번호";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        "{WORDS}|IDENTIFIED BY|identified by| -[upa]| --user"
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
        r#"(?xi) ^ (?: [_-]?confirm(?:ation)? | [12] )? (?: \\?["'] \]? | \*\* | ` )?
  (?: (?: \ (?: for | of | on | at | für | de | du | del | para | do | da | от ) (?: \ [^\s:=,]*[^\s:=,.!?] ){1,4}? )??
    (?: (=) | (\ *(?: := | => | = )\ *) | (\ *:(?:\*\*)?[\ \t]* | \ -\ | >)
      | (\ (?: is | was | to ) (?: \ (?: now | still | just ) )? :? \ + | \ (?: has\ been | was | is )\ (?: set | reset | changed )\ to\ )
      | (\ (?: ist | lautet | es | est | è | é | это | — ) :? \ + | \ ?(?: 是 | 为 | 為 | は | 는 ):?\ ? ) )
  | (\ ) )"#,
    )
});
const FORMS: [Form; 6] = [
    Form::Setting,
    Form::Code,
    Form::Field,
    Form::Sentence,
    Form::Beside,
    Form::Beside,
];

pub(super) fn find(text: Text, found: &mut Found) {
    if is_label(text.label) && value::is_password(text.text.trim(), Form::Quoted, true) {
        found.add(Category::Password, 0..text.text.len());
    }
    let mut from = 0;
    while let Some(name) = NAME.find_at(text.text, from) {
        let value = match name.as_str() {
            flag if flag.starts_with(" -") => after_flag(text, name.range()),
            _ => after_name(text, name.range()),
        };
        from = value.as_ref().map_or(name.end(), |value| value.end);
        value
            .into_iter()
            .for_each(|value| found.add(Category::Password, value));
    }
}

fn is_label(label: &str) -> bool {
    let name = Some(label)
        .filter(|label| !label.is_empty())
        .and_then(|label| LABEL.find(label));
    name.is_some_and(|name| {
        !is_ambiguous(name.as_str()) || is_of_an_account(&label[..name.start()])
    })
}

/// A boarding pass, a test that passes, or the working directory.
fn is_ambiguous(name: &str) -> bool {
    name.eq_ignore_ascii_case("pass") || name == "PWD"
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
    let mut form = FORMS[link.iter().skip(1).position(|group| group.is_some())?];
    let start = name.end + link[0].len();
    let is_option = head
        .rsplit(' ')
        .next()
        .is_some_and(|word| word.starts_with("--") && !word.starts_with("--no"))
        || head.ends_with("require");
    if is_ambiguous(word) && !is_of_an_account(head) {
        if head.ends_with(is_letter)
            || head.ends_with(['_', '-'])
            || head.ends_with("boarding ")
            || matches!(form, Form::Sentence | Form::Beside)
        {
            return None;
        }
        form = Form::Beside;
    } else if form == Form::Beside && is_option && link[0].len() == 1 {
        form = Form::Argument;
    }
    // A closing tag has no value after it, and `identified by` means a password only in SQL.
    let is_sql = word.eq_ignore_ascii_case("identified by");
    if head.ends_with("</") || is_sql && !matches!(text.at(start), b'\'' | b'"') {
        return None;
    }
    extent::value_at(text, start, head, form)
}

/// The value of an option that these programs take a password in.
fn after_flag(text: Text, flag: Range<usize>) -> Option<Range<usize>> {
    let head = text.line_before(flag.start, 400);
    let runs = |programs: &[&str]| programs.iter().any(|program| head.contains(program));
    let is_apart = matches!(text.at(flag.end), b' ' | b'=');
    let start = flag.end + usize::from(is_apart);
    let is_meant = match &text.text[flag.clone()] {
        " -p" if is_apart => head.ends_with("sshpass") || runs(&["docker login", "mongosh"]),
        " -p" => runs(&["mysql", "mariadb"]),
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
