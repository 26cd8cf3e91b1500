//! Tells a password from the code and the prose that also follow the word.

use crate::pii::detect::category::strip_placeholder;
use crate::pii::detect::url::is_literal;

/// How a value is attached to its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// In quotes, or the whole of a value in metadata.
    Quoted,
    /// `PASSWORD=…`
    Setting,
    /// `--password …`
    Argument,
    /// `password = …`, where a bare word is a variable.
    Code,
    /// `password: …`
    Field,
    /// "The password is …"
    Sentence,
    /// With nothing between, or with words of a language whose adjectives are not known here.
    Beside,
}

/// What is said of passwords, or stands for one in code, and has no telling ending.
const DESCRIPTIONS: &str = "null nil none undefined true false yes no on off not empty blank unset set unknown n/a tbd todo \
    str string text bytes bool int varchar any char input value field prompt hash hidden \
    wrong incorrect correct right valid invalid weak strong short long good bad fine ok okay safe unsafe secure insecure \
    private public old new same simple complex easy hard random unique reset lost stolen forgotten known given shown kept \
    sent due gone here there below above it this that them me you him her mine yours what something nothing \
    login continue proceed default bcrypt argon2 argon2id scrypt pbkdf2 md5 sha1 sha256 sha512 base64 utf8 plaintext \
    file stdin stale required ready is was and or to for in p t u8 i32 u32 options option flag policy manager protection";
const ENDINGS: [&str; 14] = [
    "ed", "ing", "ly", "ble", "ive", "ous", "ful", "less", "al", "ent", "ant", "ary", "ory", "ion",
];

/// `is_last` says that no more words follow it in its clause.
pub(super) fn is_password(value: &str, form: Form, is_last: bool) -> bool {
    if is_scrambled(value) && !value.contains("://") {
        return true;
    }
    let bare = value.trim_end_matches(|c: char| c.is_ascii_punctuation() && c != ']');
    if !is_literal(value) && value.len() > 2
        || strip_placeholder(bare).is_some_and(|head| !head.contains(char::is_alphanumeric))
        || is_blank(value)
        || is_description(bare)
    {
        return false;
    }
    let is_word = bare
        .chars()
        .all(|c| c.is_alphabetic() || "-_'’".contains(c))
        && !has_inner_capitals(bare);
    let is_number = value
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b"+-".contains(&byte));
    let is_adjective = || {
        ENDINGS.iter().any(|ending| bare.ends_with(ending))
            || bare.contains("-to-")
            || bare.contains("-of-")
            || bare.matches('-').count() == 1
    };
    // A variable or a type. Code names them after what they hold, and puts punctuation after them.
    let is_named_in_code = is_identifier(bare)
        && (bare.contains('_') || has_inner_capitals(bare) || names_a_password(bare))
        && (value.ends_with([',', ')', ';'])
            || names_a_password(bare) && bare != "password"
            || ["Str", "String", "Bytes"]
                .iter()
                .any(|kind| bare.ends_with(kind)));
    match form {
        // A label or a message, as in a table of translations.
        Form::Quoted => {
            let is_sentence = value.starts_with(char::is_uppercase)
                && value.split(' ').any(is_description)
                || value.ends_with(['.', ':', ' ']);
            value != "Password"
                && !(value.contains(' ')
                    && (is_sentence
                        || value.split(' ').next_back().is_some_and(is_description)
                        || names_a_password(value) && !value.starts_with(char::is_lowercase)))
        }
        Form::Argument => !value.starts_with('-'),
        _ if is_code(value) || is_named_in_code => false,
        Form::Setting => !value.starts_with('='),
        Form::Code => {
            !is_word
                && !is_identifier(value)
                && !value.starts_with(['=', '[', '<'])
                && value.len() >= 4
        }
        _ if is_number => {
            value.len() >= 4 && (is_last || value.len() >= 6) && form != Form::Beside
                || value.len() >= 6 && is_last
        }
        Form::Field | Form::Sentence if is_word => {
            is_last && !is_adjective() && (form == Form::Sentence || !names_a_password(bare))
        }
        Form::Field | Form::Sentence => {
            !value.starts_with('(') || value.contains(|c: char| c.is_ascii_digit())
        }
        Form::Beside if is_word => bare.contains('-') && !bare.starts_with('-') && !is_adjective(),
        Form::Beside => {
            value.len() >= 6
                && value.contains(char::is_alphabetic)
                && value.contains(|c: char| c.is_ascii_digit())
                && !value.contains(['/', '='])
        }
    }
}

fn is_description(word: &str) -> bool {
    let word = word.replace(['-', '_'], "");
    DESCRIPTIONS
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(&word))
}

/// A blank to fill in, a mask or a format's slot.
fn is_blank(value: &str) -> bool {
    let is_name = |name: &str| {
        name.chars()
            .all(|c| c.is_alphabetic() || "_- .".contains(c))
    };
    let is_between = |open, close| {
        value
            .strip_prefix(open)
            .and_then(|rest: &str| rest.strip_suffix(close))
            .is_some_and(is_name)
    };
    is_between("<", ">")
        || is_between("[", "]")
        || is_between("%", "%")
        || is_between("(", ")")
        || is_between("%(", ")s")
        || [
            "<your", "</", "&'", "&[", "*mut", "*const", "!secret", "!vault", "{", "http://",
            "https://",
        ]
        .iter()
        .any(|start| value.starts_with(start))
        || value == "%s"
        || value.to_ascii_lowercase().starts_with("your") && names_a_password(value)
        || !value.contains(char::is_alphanumeric)
            && (value.len() < 6 || value.chars().all(|c| value.starts_with(c)))
        || matches!(value.as_bytes(), [b'$', b'0'..=b'9'])
}

/// Whether it changes between small letters, capitals, digits and symbols more often than code does.
fn is_scrambled(value: &str) -> bool {
    let class = |byte: &u8| {
        [
            byte.is_ascii_lowercase(),
            byte.is_ascii_uppercase(),
            byte.is_ascii_digit(),
        ]
    };
    let changes = value
        .as_bytes()
        .windows(2)
        .filter(|pair| class(&pair[0]) != class(&pair[1]))
        .count();
    let has_both_cases = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
    value.len() >= 8
        && has_both_cases
        && changes * 2 >= value.len()
        && !value.contains([' ', '"', '\''])
}

fn names_a_password(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    word.contains("pass") || word.contains("pwd")
}

/// More capitals than a name or an acronym has.
fn has_inner_capitals(word: &str) -> bool {
    word.chars().skip(1).any(char::is_uppercase) && word.contains(char::is_lowercase)
}

fn is_identifier(value: &str) -> bool {
    value
        .bytes()
        .all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

/// A call, a lookup, a member, a type or a path: `get()`, `env["A"]`, `self.password`, `Option<String>`, `/run/a`.
fn is_code(value: &str) -> bool {
    let value = value
        .trim_start_matches(['&', '*', '!', ':', '@'])
        .trim_end_matches([',', ';', ')', '!', '?']);
    let name = value
        .bytes()
        .take_while(|&byte| {
            byte.is_ascii_alphabetic()
                || b"_.:".contains(&byte)
                || byte.is_ascii_digit() && value.contains('_') && value.contains('(')
        })
        .count();
    let (name, rest) = value.split_at(name);
    let is_wordy = |part: &str| {
        part.bytes().filter(u8::is_ascii_uppercase).count() * 3 <= part.len() + 2
            || !part.contains(char::is_lowercase) && part.len() > 3
    };
    let is_name = (name.len() > 2 || name == "Ok") && name.split(['.', ':']).all(is_wordy);
    let is_plain = |rest: &str| {
        rest.chars()
            .all(|c| c.is_alphanumeric() || "_.,:'\"()[]<>&/-".contains(c))
    };
    let is_path = ["/", "./", "~/"]
        .iter()
        .any(|start| value.starts_with(start))
        && is_plain(&value[1..])
        && !has_inner_capitals(value.rsplit('/').next().unwrap_or_default());
    is_path
        || matches!(value, "str" | "string")
        || is_name
            && match rest.as_bytes().first() {
                Some(b'(' | b'[' | b'<') => is_plain(rest),
                Some(_) => rest.starts_with("!("),
                None => name.trim_end_matches('.').contains(['.', ':']),
            }
}
