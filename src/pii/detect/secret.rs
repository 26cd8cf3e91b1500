//! Keys and tokens: known by a provider's prefix, by the name they are given, or by PEM armour.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Category;
use super::cue::Cue;
use super::scan::{Found, Text, is_token_byte};

/// The shortest token after `Bearer`, and the shortest of any other kind.
const MIN_BEARER: usize = 10;
const MIN_KEY: usize = 16;

/// Each match takes the rest of its word, so that no search reads a stretch twice over and no
/// tail of a longer key is left behind.
static PROVIDERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x-u) (?:
          mwk_ [\w-]{40}                                        # memward
        | eyJ [\w-]{8,} \. [\w-]{2,} (?: \. [\w-]+ ){1,3}       # JWT
        | gh[pousr]_ [[:alnum:]]{20} | github_pat_ \w{22}
        | \b _? (?:
            sk- (?: ant | proj | svcacct | admin | or-v1 ) - [\w-]{16}   # Anthropic, OpenAI, OpenRouter
          | sk- (?: [[:alnum:]]+ - )? [[:alnum:]]{20}
          | [sr]k_ (?: live | test ) _ [[:alnum:]]{10} | whsec_ [[:alnum:]]{20}   # Stripe
          | (?: AKIA | ASIA ) [A-Z0-9]{16} \b                   # AWS
          | AIza [\w-]{30} | ya29 \. [\w.-]{20} | GOCSPX- [\w-]{20}   # Google
          | gl (?: pat | rt | dt | ptt ) - [\w-]{20}            # GitLab
          | (?: xox[abeprs] | xapp ) - \d [\w-]{9}              # Slack
          | SG \. [\w-]{16,} \. [\w-]{16}                       # SendGrid
          | SK [0-9a-f]{32} \b                                  # Twilio
          | [0-9a-f]{32} -us \d                                 # Mailchimp
          | (?: hf | npm | gsk | r8 | sbp | lin_api | ntn | do[opr]_v1 | shp(?:at|ss|ca|pa) | lsv2_(?:pt|sk) ) _ [[:alnum:]]{30}
          | (?: xai | pplx ) - [[:alnum:]]{40}
          | pypi-AgE [\w-]{30} | dckr_pat_ [\w-]{20} | hv[sb] \. [\w-]{24} | dapi [0-9a-f]{32}
          | sq0 (?: atp | csp ) - [\w-]{22} | ATATT3 [\w-]{30} | AGE-SECRET-KEY-1 [A-Z0-9]{50}
        )) [\w-]*",
    )
    .expect("the pattern is valid")
});

pub(super) fn find(text: Text, found: &mut Found) {
    let mut from = 0;
    while let Some(word) = next_long_word(text, from) {
        from = word.end;
        if let Some(block) = private_key(text, word.end) {
            from = block.end;
            found.add(Category::ApiKey, block);
            continue;
        }
        if word.len() >= MIN_KEY {
            for key in PROVIDERS.find_iter(text.text[word.clone()].as_bytes()) {
                // "sk-xxxxxxxx…" in a manual is a blank to fill in.
                if !key.as_bytes().ends_with(b"xxxxxxxxxxxxxxxx") {
                    found.add(
                        Category::ApiKey,
                        word.start + key.start()..word.start + key.end(),
                    );
                }
            }
        }
        if let Some(value) = named_value(text, word) {
            found.add(Category::ApiKey, value);
        }
    }
}

/// The next run of at least [`MIN_BEARER`] token bytes. It probes where such a run would end and
/// reads back, so most of a text of short words is never looked at.
fn next_long_word(text: Text, mut from: usize) -> Option<Range<usize>> {
    loop {
        let window = text.text.as_bytes().get(from..from + MIN_BEARER)?;
        match window.iter().rposition(|&byte| !is_token_byte(byte)) {
            Some(gap) => from += gap + 1,
            None => {
                let escape = text.is_escape_letter(from);
                return Some(from + usize::from(escape)..text.run_end(from, is_token_byte));
            }
        }
    }
}

/// The word as a secret, if it follows a name such as `api_key =` or `Bearer`.
fn named_value(text: Text, word: Range<usize>) -> Option<Range<usize>> {
    let value = text.text[word.clone()].trim_end_matches('.');
    let in_call = text.at(word.end) == b'(' || text.before(word.start, 1) == b'(';
    let is_path = ["//", "./", "../", "~/"]
        .iter()
        .any(|start| value.starts_with(start));
    let random = looks_random(value);
    if in_call
        || is_path
        || is_identifier(value)
        || value.starts_with("0x")
        || !random && !value.contains(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    let head = text.text[..word.start].trim_end_matches(['=', '"', ':', ' ']);
    if head.ends_with("ublicKeyToken") {
        return None;
    }
    let before = text.nearby(word.start);
    let secret = before.names(Cue::Scheme) && (random || value.len() >= MIN_KEY)
        || before.names(Cue::Secret) && random && value.len() >= MIN_KEY;
    secret.then(|| word.start..text.run_end(word.start + value.len(), |byte| byte == b'='))
}

/// A constant or a type, such as `TLS13_CHACHA20_SHA256` or `Ed25519PrivateKey`.
fn is_identifier(value: &str) -> bool {
    let constant = value.matches('_').count() > 1 && !value.contains(char::is_lowercase);
    constant
        || ["Key", "Token", "Secret"]
            .iter()
            .any(|noun| value.ends_with(noun))
}

/// Whether some stretch of `value` mixes digits or cases as names and words do not.
pub(super) fn looks_random(value: &str) -> bool {
    value
        .as_bytes()
        .split(|byte| !byte.is_ascii_alphanumeric())
        .filter(|piece| piece.len() >= 8)
        .any(|piece| {
            let count = |test: fn(&u8) -> bool| piece.iter().filter(|byte| test(byte)).count();
            let (digits, upper) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
            let lower = piece.len() - digits - upper;
            digits >= 3 && digits < piece.len()
                || piece.len() >= 12 && upper * 3 >= piece.len() && lower * 5 >= piece.len()
        })
}

/// The PEM private key whose `-----BEGIN` ends at `after_begin`, even if its end was cut off.
fn private_key(text: Text, after_begin: usize) -> Option<Range<usize>> {
    let start = text.text[..after_begin].strip_suffix("-----BEGIN")?.len();
    let is_title = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ';
    let title_end = text.run_end(after_begin, is_title);
    if !text.text[after_begin..title_end].contains("PRIVATE KEY") {
        return None;
    }
    // Stopping at the next armour line, whatever it is, keeps repeated headers linear.
    let body_start = text.run_end(title_end, |byte| byte == b'-');
    let rest = &text.text[body_start..];
    let body = &rest[..rest.find("-----").unwrap_or(rest.len())];
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '=');
    if rest[body.len()..].starts_with("-----END") {
        let footer_end = text.run_end(body_start + body.len() + "-----END".len(), is_title);
        let dashes = text.text[footer_end..]
            .bytes()
            .take(5)
            .take_while(|&byte| byte == b'-')
            .count();
        let has_material = body
            .split(|c| !is_base64(c))
            .any(|line| line.len() >= MIN_KEY || line.starts_with("MII"));
        return has_material.then_some(start..footer_end + dashes);
    }
    let mut end = None;
    let mut at = body_start;
    for line in body.split([' ', '\t', '\r', '\n', '\\']) {
        let material = &line[..line.find(|c| !is_base64(c)).unwrap_or(line.len())];
        if material.len() >= MIN_KEY || material.ends_with('=') || material.starts_with("MII") {
            end = Some(at + material.len());
        } else if line.len() > 1 {
            break;
        }
        at += line.len() + 1;
    }
    end.map(|end| start..end)
}
