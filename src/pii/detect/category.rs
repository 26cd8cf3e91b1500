//! The kinds of personal data, and sets of them.

use std::fmt;

const PLACEHOLDER_PREFIX: &str = "[REDACTED-";

/// A kind of personal data or secret.
///
/// A category's position is its bit in [`Categories::bits`], which may be stored: add at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    /// A provider's key, a bearer token, a session cookie or a private key.
    ApiKey,
    /// A payment card's number or security code.
    CreditCard,
    /// A US Social Security or individual taxpayer number.
    Ssn,
    /// An international bank account number.
    Iban,
    /// A URL that carries a token.
    UrlWithToken,
    /// A telephone number.
    Phone,
    /// An email address.
    Email,
    /// A public IPv4 or IPv6 address.
    IpAddress,
    /// A person's name. Only an external analyzer finds these.
    Person,
    /// A place. Only an external analyzer finds these.
    Location,
    /// A value that is named as a password.
    Password,
    /// An address in a private range, which means nothing outside its own network.
    PrivateIp,
}

impl Category {
    /// Every category, in order.
    pub const ALL: [Self; 12] = [
        Self::ApiKey,
        Self::CreditCard,
        Self::Ssn,
        Self::Iban,
        Self::UrlWithToken,
        Self::Phone,
        Self::Email,
        Self::IpAddress,
        Self::Person,
        Self::Location,
        Self::Password,
        Self::PrivateIp,
    ];

    /// The text that stands in for a match, such as `[REDACTED-email]`.
    pub const fn placeholder(self) -> &'static str {
        match self {
            Self::ApiKey => "[REDACTED-api_key]",
            Self::CreditCard => "[REDACTED-credit_card]",
            Self::Ssn => "[REDACTED-ssn]",
            Self::Iban => "[REDACTED-iban]",
            Self::UrlWithToken => "[REDACTED-url_with_token]",
            Self::Phone => "[REDACTED-phone]",
            Self::Email => "[REDACTED-email]",
            Self::IpAddress => "[REDACTED-ip_address]",
            Self::Person => "[REDACTED-person]",
            Self::Location => "[REDACTED-location]",
            Self::Password => "[REDACTED-password]",
            Self::PrivateIp => "[REDACTED-private_ip]",
        }
    }

    /// The public name, such as `credit_card`.
    pub fn name(self) -> &'static str {
        let placeholder = self.placeholder();
        &placeholder[PLACEHOLDER_PREFIX.len()..placeholder.len() - 1]
    }

    /// The category with this public name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|one| one.name() == name)
    }

    /// How much harm a leak does, from 0 to 1.
    pub const fn severity(self) -> f64 {
        match self {
            Self::ApiKey | Self::Password => 1.0,
            Self::CreditCard | Self::Ssn => 0.95,
            Self::Iban => 0.9,
            Self::UrlWithToken => 0.85,
            Self::Phone => 0.55,
            Self::Email => 0.5,
            Self::Person => 0.4,
            Self::IpAddress | Self::Location => 0.3,
            Self::PrivateIp => 0.1,
        }
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// `text` without the placeholder that it ends with, if it ends with one.
pub(super) fn strip_placeholder(text: &str) -> Option<&str> {
    Category::ALL
        .iter()
        .find_map(|category| text.strip_suffix(category.placeholder()))
}

/// A set of categories.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Categories(u16);

impl Categories {
    /// Every category.
    pub const ALL: Self = Self((1 << Category::ALL.len()) - 1);
    /// What an org forbids unless it says otherwise: all but private addresses.
    pub const SENSITIVE: Self = Self(Self::ALL.0 & !(1 << Category::PrivateIp as u16));
    /// No category.
    pub const NONE: Self = Self(0);

    /// Whether `category` is in the set.
    pub const fn contains(self, category: Category) -> bool {
        self.0 & (1 << category as u16) != 0
    }

    /// Adds `category`.
    pub const fn insert(&mut self, category: Category) {
        self.0 |= 1 << category as u16;
    }

    /// The categories in either set.
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The categories in both sets.
    #[must_use]
    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The categories in this set and not in `other`.
    #[must_use]
    pub const fn difference(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether the set has no category.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The categories, in the order of [`Category::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Category> {
        Category::ALL
            .into_iter()
            .filter(move |&category| self.contains(category))
    }

    /// The categories, most severe first.
    pub fn by_severity(self) -> Vec<Category> {
        let mut all = Vec::from_iter(self.iter());
        all.sort_by(|a, b| b.severity().total_cmp(&a.severity()));
        all
    }

    /// The set as a number: bit `n` stands for `Category::ALL[n]`.
    pub const fn bits(self) -> u16 {
        self.0
    }

    /// The inverse of [`bits`](Self::bits). Bits that stand for no category are dropped.
    pub const fn from_bits(bits: u16) -> Self {
        Self(bits & Self::ALL.0)
    }
}

impl FromIterator<Category> for Categories {
    fn from_iter<I: IntoIterator<Item = Category>>(categories: I) -> Self {
        let mut set = Self::NONE;
        categories.into_iter().for_each(|one| set.insert(one));
        set
    }
}

impl fmt::Debug for Categories {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
