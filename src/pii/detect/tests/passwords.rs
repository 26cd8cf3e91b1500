//! Passwords go whole, and what is only said about them stays. The texts are model-written.

use fastrand::Rng;

use super::assert_marked;
use crate::pii::{Categories, Category, find, redact_pii};

#[test]
fn a_value_named_as_a_password_goes_whatever_its_length() {
    assert_marked(
        Category::Password,
        &[
            "password: «Xk29#fjQ0pLm38sZw7Yt»",
            "My password is «Summer2026!»",
            "my password is «swordfish».",
            "DB_PASSWORD=«S3cr3t!pass»",
            "POSTGRES_PASSWORD=«postgres» psql",
            "DB_PASS=«abc»",
            "Password: «1234»",
            "password: «hunter»",
            "curl -u admin:«Pa55word» https://example.com",
            "curl --user 'admin:«a b»' -X POST",
            "Server=db;Password=«Str0ng!Pass»;",
            "Pwd=«a1»;Database=x",
            "postgres://app:«hunter2»@db.internal:5432/orders",
            "DB='redis://:«p@ss»@localhost'",
            r#"{"user": "ana", "password": "«correct1 horse battery»"}"#,
            r#"{\"password\":\"«a1»\"}"#,
            "password = '«x»'",
            "password = «hunter2»",
            "connect(user='a', password=\"«secret»\")",
            "docker run -e \"PASSWORD=«a1b»\" app",
            "<password>«s3cret»</password>",
            "CREATE ROLE a PASSWORD '«abc»'; CREATE USER b IDENTIFIED BY '«def»'",
            "mysql -u root -p«S3cret» db",
            "sshpass -p «abc» ssh a",
            "tool --password «abc» --verbose",
            "requirepass «foobared1»",
            "The password for the guest wifi is «Tr0ub4dor&3», thanks",
            "I changed my password to «N3w!pass» yesterday",
            "**Password:** «abc123»",
            "user ana, password «Summer2026»",
            "(password: «abc123»)",
            "pw: «hunter2»",
            "get(url, auth=(\"bob\", \"«abc»\"))",
            "My password is «sunshine» and I cannot log in",
            "Mein Passwort ist «blue-horse-staple»",
            "«Winter2027!» is my password",
            "Use «k9Lm2vQx» as the password",
            "my password's «hunter2»",
            "Password:\n«hunter2»",
            "| password | «hunter2» |",
            "login: bob / «hunter2»",
            "user: bob pass: «sunshine»",
            "- name: DB_PASSWORD\n  value: «sunshine»",
            "define('DB_PASSWORD', '«abc»');",
            "ds.setPassword(\"«abc»\");",
            "const PASSWORD: &[u8] = b\"«hello»\";",
            "<add key=\"DbPassword\" value=\"«abc»\" />",
            "password: Some(\"«a ?= *»\".into()),",
            "POSTGRES_PASSWORD: «blue-horse-staple»",
            "password: «my_dog_rex»",
            "my password is \"«correct horse battery»\"",
            "ENV DB_PASSWORD «sunshine»",
            "sqlcmd -U sa -P '«abc»'",
            "ConvertTo-SecureString \"«abc»\" -AsPlainText",
            "パスワードは«839201»です",
            "Mein Passwort ist «Sommer2026!»",
            "Mi contraseña es «Verano26»",
            "mot de passe : «été2026»",
            "我的密码是«abc12345»。",
            "Пароль: «qwerty1»",
        ],
    );
    for (label, is_one) in [
        ("password", true),
        ("db adminPassword", true),
        ("smtp_pass", true),
        ("pw", true),
        ("password policy", false),
        ("boarding_pass", false),
        ("password_hint", false),
    ] {
        assert_eq!(
            find("two words", label, Categories::ALL).len(),
            usize::from(is_one),
            "{label}"
        );
    }
}

#[test]
fn prose_and_code_about_passwords_stay() {
    assert_marked(
        Category::Password,
        &[
            "the password is required",
            "The password is incorrect.",
            "My password is too short",
            "the password was changed yesterday",
            "His password is case-sensitive.",
            "Password: must be at least 8 characters",
            "the password is 8 characters long",
            "Forgot your password? Reset it.",
            "I reset my password on 2024-03-01.",
            "She uses a password manager, 1Password.",
            "enter your password to continue",
            "send the password to me",
            "Password reset: done",
            "the password is SHA-256 hashed",
            "password: String,",
            "password: Option<String>",
            "def login(password: str = None):",
            "pub password: &'a str,",
            "password: z.string().min(8),",
            "password = input()",
            "password = os.environ[\"DB_PASSWORD\"]",
            "self.password = password",
            "const password = req.body.password;",
            "connect(user=user, password=secret)",
            "if password == other:",
            "password_hash = hash(password)",
            "PASSWORD=$DB_PASSWORD",
            "password: ${{ secrets.DB }}",
            "password=<your password>",
            "password: ********",
            "WHERE password = $1",
            "password=%s",
            "password: null",
            r#"{"password": "Password is required"}"#,
            r#"<input type="password" name="password">"#,
            r#"{"password": ""}"#,
            "PWD=/home/ana OLDPWD=/tmp",
            "pass: 12, fail: 0",
            "boarding pass: AB12345",
            "bypass=cache1",
            "first_pass=done",
            "cat /etc/passwd | grep ana",
            "identified by DNA",
            "docker run -u 1000:1000 -p 80:80 app",
            "mysql -u root -p db",
            "docker login --password-stdin",
            "curl -u $USER:$PASSWORD x",
            "Das Passwort ist falsch.",
            "password: [REDACTED-api_key].",
            "using password: YES",
            "password: &[u8]",
            "pub passwd: CString,",
            "password: SecretStr",
            "user=user, password=password)",
            "password=db_pass",
            "let password = utf8_percent_encode(password, ALL)",
            "pub use password::Password;",
            "fields = [\"password\", \"email\"]",
            "getpass(\"Key\")",
            "PASS: x86-64 nops",
            "The password to use (for HTTP)",
            "even if --password was given",
            "Your password is ready.",
            "Reset password: https://app.example.com/reset",
            "Password: (same as before)",
            "[sudo] password for ana: Sorry, try again.",
            "Mijn wachtwoord is verlopen",
            "NOPASSWD:ALL",
            "pub const BAD_PASSWORD: i32 = 108;",
            "ATTR_SAE_PASSWORD = 277,",
            "pub log_passwd: __u32,",
            "let password = format!(\"a{b}\");",
            "let password = [0x01; 32];",
            "accepts --password for keys",
            "this is my password",
        ],
    );
}

#[test]
fn random_passwords_with_symbols_go_whole() {
    let alphabet = Vec::from_iter(
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!@#$%^&*()-_=+[]{};:,.<>?/"
            .chars(),
    );
    let (mut rng, mut missed) = (Rng::with_seed(6), Vec::new());
    for _ in 0..1000 {
        let password: String = (0..rng.usize(8..=24))
            .map(|_| alphabet[rng.usize(..alphabet.len())])
            .collect();
        for name in ["password: ", "DB_PASSWORD=", "My password is "] {
            // A full stop at the end may be the sentence's.
            let redacted = redact_pii(&format!("{name}{password}")).text;
            missed.extend(
                (redacted.trim_end_matches('.') != format!("{name}[REDACTED-password]"))
                    .then_some(redacted),
            );
        }
    }
    assert!(
        missed.len() <= 15,
        "some read as code, but not {}: {missed:#?}",
        missed.len()
    );
}
