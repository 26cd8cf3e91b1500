//! The vocabulary: what a word says about a value near it.

/// The meaning of a word near a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cue {
    /// Names a telephone.
    Phone,
    /// Something one does with a telephone number, and with much else.
    Dial,
    /// Where a telephone is, as in a signature.
    Place,
    Card,
    /// Names a card's security code.
    CardCode,
    Ssn,
    /// Names a machine or something done to one.
    Host,
    /// A command whose argument is `user@host`.
    Login,
    /// Names a credential.
    Secret,
    /// An HTTP authentication scheme.
    Scheme,
    Version,
    /// Something done to a machine, or with a version.
    Change,
    /// Names some other number: an order, a time, an amount.
    Reference,
    /// Follows a quantity.
    Unit,
    /// Adds nothing between a name and its value: "order *number is* 5".
    Filler,
    /// Leads from a cue to a value: "call *me at* 5".
    Link,
    Unknown,
}

/// The cue of a lower-case `word`. `next` is the word after it, or `""`: a pair such as "api key"
/// means what neither word does alone, and takes the place of `next`'s own cue.
pub(super) fn of_pair(word: &str, next: &str) -> Option<Cue> {
    Some(match (word, next) {
        ("social", "security" | "sec" | "is")
        | ("tax" | "taxpayer" | "national" | "government", "id") => Cue::Ssn,
        ("my" | "his" | "her" | "your" | "their" | "our" | "new" | "contact", "number") => {
            Cue::Phone
        }
        ("meine" | "meiner" | "seine" | "ihre" | "deine" | "unsere" | "neue", "nummer")
        | ("mijn" | "zijn" | "haar" | "jouw" | "ons" | "nieuwe", "nummer")
        | (
            "mi" | "su" | "tu" | "nuestro" | "nuevo" | "meu" | "seu" | "teu" | "nosso" | "novo",
            "número" | "numero",
        )
        | ("mon" | "son" | "ton" | "votre" | "notre" | "nouveau", "numéro" | "numero")
        | ("mio" | "suo" | "tuo" | "nostro" | "nuovo", "numero")
        | ("мой" | "его" | "её" | "ее" | "ваш" | "твой" | "наш" | "новый", "номер") => {
            Cue::Phone
        }

        ("my", "no" | "num") | ("caller", "id") | ("whats", "app") => Cue::Phone,
        ("api" | "access" | "secret" | "private" | "auth" | "account" | "signing", "key") => {
            Cue::Secret
        }
        ("encryption" | "master" | "subscription" | "app" | "service", "key") => Cue::Secret,
        ("page" | "next" | "continuation" | "pagination" | "sync" | "idempotency", "token") => {
            Cue::Reference
        }
        ("authorization", "basic" | "token") => Cue::Scheme,
        _ => return None,
    })
}

/// The cue of a lower-case word.
pub(super) fn of(word: &str) -> Cue {
    match word {
        "phone" | "phones" | "telephone" | "tel" | "ph" | "mobile" | "mob" | "cell" | "fax"
        | "cellphone" | "landline" | "hotline" | "helpline" | "whatsapp" | "viber" | "msisdn"
        | "phonenumber" | "voicemail" | "telefon" | "telefono" | "teléfono" | "telefone"
        | "tél" | "téléphone" | "telefoon" | "telefoonnummer" | "mobiel" | "telemóvel"
        | "portable" | "cel" | "gsm" | "tlf" | "telf" | "mobil" | "móvil" | "movil" | "celular"
        | "cellulare" | "handy" | "rufnummer" | "handynummer" | "telefonnummer" | "телефон"
        | "телефона" | "тел" => Cue::Phone,

        "call" | "calls" | "called" | "calling" | "callback" | "caller" | "dial" | "dialed"
        | "dialled" | "ring" | "rang" | "phoned" | "text" | "texts" | "texted" | "sms"
        | "reach" | "reached" | "reachable" | "contact" | "contacted" | "message" | "messages"
        | "answer" | "answering" | "anrufen" | "ruf" | "erreichbar" | "appelez" | "appelle"
        | "llama" | "llamar" | "llámame" | "chiamami" | "ligue" | "liga" | "bel" | "bellen"
        | "bereikbaar" | "joignable" | "erreichst" | "erreichen" | "позвони" | "позвоните"
        | "звони" | "звоните" => Cue::Dial,

        "office" | "desk" | "home" | "work" | "direct" => Cue::Place,

        "card" | "cards" | "cc" | "ccn" | "pan" | "creditcard" | "cardnumber" | "credit"
        | "debit" | "visa" | "mastercard" | "amex" | "maestro" | "jcb" | "diners" | "unionpay"
        | "karte" | "kreditkarte" | "kartennummer" | "carte" | "tarjeta" | "carta" | "cartão"
        | "карта" | "карты" => Cue::Card,

        "cvv" | "cvc" | "cvn" | "ccv" => Cue::CardCode,

        "ssn" | "ssns" | "ss" | "itin" | "tin" | "socialsecurity" => Cue::Ssn,

        "ip" | "ips" | "ipv" | "inet" | "addr" | "address" | "host" | "server" | "dns" | "ping"
        | "nameserver" | "resolver" | "gateway" | "proxy" | "router" | "peer" | "client"
        | "remote" | "src" | "dst" | "connect" | "connected" | "connection" | "login"
        | "blocked" | "forwarded" | "http" | "https" => Cue::Host,

        "ssh" | "scp" | "sftp" | "rsync" => Cue::Login,

        "apikey" | "secret" | "token" | "credential" | "credentials" | "authorization"
        | "authtoken" | "accesstoken" | "secretkey" => Cue::Secret,

        "bearer" => Cue::Scheme,

        "update" | "updated" | "patch" | "install" | "installed" => Cue::Change,

        "v" | "ver" | "version" | "versions" | "release" | "released" | "build" | "firmware"
        | "upgrade" | "upgraded" | "downgrade" | "downgraded" | "bump" | "bumped" | "driver"
        | "kernel" | "sdk" | "rev" | "revision" | "section" | "chapter" | "clause"
        | "paragraph" | "oid" => Cue::Version,

        "id" | "ids" | "uuid" | "order" | "rma" | "zip" | "vin" | "voucher" | "coupon"
        | "incident" | "invoice" | "tracking" | "ticket" | "case" | "ref" | "reference"
        | "confirmation" | "booking" | "reservation" | "receipt" | "po" | "transaction" | "txn"
        | "shipment" | "parcel" | "serial" | "sn" | "sku" | "part" | "item" | "model"
        | "product" | "batch" | "lot" | "isbn" | "issn" | "ean" | "upc" | "gtin" | "barcode"
        | "imei" | "doi" | "patent" | "policy" | "claim" | "license" | "licence" | "job"
        | "pid" | "trace" | "span" | "seed" | "nonce" | "hash" | "checksum" | "commit"
        | "timestamp" | "ts" | "epoch" | "time" | "date" | "duration" | "offset" | "size"
        | "count" | "total" | "amount" | "price" | "balance" | "limit" | "sum"
        | "bestellnummer" | "rechnung" | "commande" | "facture" | "pedido" | "ordine"
        | "encomenda" | "bestelling" | "factura" | "заказ" => Cue::Reference,

        "ms" | "ns" | "µs" | "seconds" | "milliseconds" | "bytes" | "kb" | "mb" | "gb" | "km"
        | "kg" | "times" | "users" | "people" | "rows" | "records" | "items" | "points"
        | "views" | "tokens" | "requests" | "units" | "usd" | "eur" | "gbp" | "dollars"
        | "euros" | "yen" => Cue::Unit,

        "number" | "numbers" | "num" | "no" | "nr" | "nº" | "nummer" | "numéro" | "número"
        | "numero" | "номер" | "номеру" | "code" | "value" | "is" | "was" | "are" | "s" | "ist"
        | "est" | "es" | "lautet" | "le" | "el" | "il" | "è" | "é" | "o" | "это" => {
            Cue::Filler
        }

        "at" | "on" | "to" | "via" | "from" | "or" | "and" | "me" | "us" | "him" | "her"
        | "them" | "my" | "back" | "now" | "please" | "op" | "мне" | "на" | "по" | "mich"
        | "unter" | "moi" | "au" | "al" => Cue::Link,

        _ => Cue::Unknown,
    }
}

/// The cue of a phrase in a script written without spaces: that of the last word it holds.
pub(super) fn of_phrase(phrase: &str) -> Cue {
    const WORDS: [(Cue, &[&str]); 4] = [
        (
            Cue::Phone,
            &[
                "电话",
                "電話",
                "手机",
                "手機",
                "携帯",
                "传真",
                "致电",
                "拨打",
                "連絡先",
                "联系方式",
                "聯繫方式",
                "我的号码",
                "我号码",
                "他的号码",
                "她的号码",
                "我的號碼",
                "私の番号",
                "僕の番号",
                "제 번호",
                "내 번호",
                "제번호",
                "내번호",
                "전화",
                "휴대폰",
                "연락처",
                "โทร",
                "هاتف",
                "फोन",
            ],
        ),
        (
            Cue::Card,
            &["卡号", "卡號", "信用卡", "银行卡", "カード", "카드"],
        ),
        (Cue::Version, &["版本", "バージョン", "버전"]),
        (Cue::Reference, &["订单", "訂單", "单号", "注文", "주문"]),
    ];
    WORDS
        .iter()
        .flat_map(|&(cue, words)| words.iter().map(move |word| (cue, word)))
        .filter_map(|(cue, word)| Some((phrase.rfind(word)?, cue)))
        .max_by_key(|&(at, _)| at)
        .map_or(Cue::Unknown, |(_, cue)| cue)
}
