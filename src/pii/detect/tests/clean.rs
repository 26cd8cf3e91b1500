//! What must come back untouched.

use super::{Category, assert_marked};

#[track_caller]
fn assert_clean(texts: &[&str]) {
    assert_marked(Category::Person, texts);
}

#[test]
fn times_and_dates_are_kept() {
    assert_clean(&[
        "job ran at 1767225600009",
        "card charged at 1767225600009",
        "the call at 1767225600 failed",
        "call me on 2025-01-15 10:30 or on 15.01.2025, or call on 20250115",
        "phone: 2025-01-15",
        "He called on 15032024, and rang on 03152024",
        "01-02-2025 1030, 01/02/2025 10:30, 01.02.25 1030",
        "2025-01-15T10:30:00.123456789+01:00",
        "office 0900-1730, calls from 2019-2023",
    ]);
}

#[test]
fn versions_are_kept() {
    assert_clean(&[
        "version 10.2.0.4, v10.2.0.4 and 1.2.3.4",
        "upgraded from 10.2.0.4 to 11.2.0.4",
        "Chrome/120.0.0.0 Edg/120.0.2210.91 Lib/12.1.0.2",
        "pkg==14.8.0.76, lib-12.1.0.2.jar, 12.1.0.2-beta",
        "section 12.3.1.2; OID 1.3.6.1.4.1.311",
        "mobile 10.0.19041.1234",
        "Oracle 19.3.0.0, updated to 10.2.0.4",
    ]);
}

#[test]
fn identifiers_are_kept() {
    assert_clean(&[
        "order 4111111111111111, Order no. 415-555-2671, part #123-45-6789",
        "card declined for order 4111111111111111",
        "card declined for the order 4111111111111111",
        "phone for the order number 4155552671, SSN for the ticket id 123456789",
        "call about order 112-1234567-1234567",
        "RMA 123-45-6789",
        "INV-415-555-2671 and 415-555-2671-A1",
        "ISBN 978-0-306-40615-7, 0-306-40615-2",
        "https://example.com/status/4111111111111111",
        "00000000-0000-0000-0000-000000000000",
        "DE88 3704 0044 0532 0130 00 and 4111 1111 1111 1112",
        "000-12-3456, 123-00-4567, 02134-1234",
        "Nature 12 (2019) 1234-1256",
    ]);
}

#[test]
fn quantities_are_kept() {
    assert_clean(&[
        "$4111111111111111 or 1 250 000 € or 0.4111111111111111",
        "my phone cost 1 250 000 and has 12345678 photos",
        "the call took 2345678901 ns and was called 2345678901 times",
        "1 250 000 mobile users, +12 500 000, +1000000000",
        "at +37.7749295, -122.4194155",
        "layers 256 512 1024; draw 03 14 22 35 41",
        "call 500-1000 people; steps 100-200-3000",
    ]);
}

#[test]
fn code_is_kept() {
    assert_clean(&[
        "bind 0.0.0.0, 127.0.0.1:8080 or [::1]; mask 255.255.255.0",
        "std::vec::Vec, dead::beef, rows[2000::2], 00:1a:2b:3c:4d:5e, 12:30:45",
        "E_CALL_FAILED: i32 = 2147467259; RING = 2147483648; up to +2147483647",
        "mantissa -4111111111111111",
        "PublicKeyToken=b03f5f7f11d50a3a, Ciphers aes256-gcm@openssh.com, added U+2190-2199",
        "https://app.example.com/swap?token=USDC",
        "session_id=3f2a9c1e77 sessionId=3f2a9c1e77",
        "private_key: Ed25519PrivateKey = with_secret(TLS13_CHACHA20_SHA256)",
        "logo@2x.png react@18.2.0 @app.route x@self.weight getty@tty1.service",
        "q@k.transpose(1, 2), q@k.mT, W@x.data, attn@values.reshape(-1), 谢谢@john.doe",
        "git clone git@github.com:org/repo.git; ssh deploy@prod.example.com",
        "token = fetchOAuth2AccessToken(); api_key = process.env.OPENAI_API_KEY",
        "Bearer authentication, Bearer YOUR_ACCESS_TOKEN, secret: my-app-secret-v2-prod",
        "task-management-and-scheduling sk-learn-compatible-estimators",
        "postgres://app:${PASSWORD}@db.example.com/app https://example.com/?token=$TOKEN",
        "https://example.com/?key=name&page=2&pageToken=a1b2c3d4&api_key=YOUR_KEY",
    ]);
}
