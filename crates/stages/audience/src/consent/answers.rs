//! The columns that record consent, and what their cells say.

use marketkit_core::polars::prelude::*;
use marketkit_core::{Result, words};

const OPT_OUT_NAMES: &str = "optout optedout unsub donot dnc suppress blacklist blocklist bounced hardbounce noemail nomarketing nocontact spamcomplain cleantime abgemeldet";
const CONSENT_NAMES: &str = "consent optin optedin accepts acceptmarketing subscribed subscriber permission newsletter emailable marketable cancontact canemail \
    contactable okto marketingok allowmarketing marketingallowed emailmarketing marketingemail einwilligung";
/// Columns about consent that hold no answer, and consent to other things than marketing.
const OTHER_NAMES: &str = "source level method text version reason updated collected url terms cookie analytics";
const PHONE_NAMES: &str = "sms phone call whatsapp";
const YES: &str =
    "true yes y t x 1 ja oui si sí wahr granted given subscribed optin optedin consented accepted confirmed";
const NO: &str = "false no n f 0 nein non falsch";
const REFUSALS: &str = "denied declined withdrawn revoked";
const OPT_OUTS: &str = "unsubscribed unsubscribe optout optedout cleaned suppressed donotcontact nonsubscribed notsubscribed neversubscribed \
    transactional bounced complained nonmarketingcontact archived";

/// The strongest last: a no outweighs a yes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    #[default]
    Unknown,
    Yes,
    No,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Question {
    /// Anything but a yes is no consent.
    Consent,
    /// Anything but a no or an empty cell is an opt-out.
    OptOut,
    /// Only a word such as "unsubscribed" counts.
    Status,
}

fn mentions(name: &str, words: &str) -> bool {
    words.split(' ').any(|word| name.contains(word))
}

pub(super) fn is_about_phones(name: &str) -> bool {
    mentions(&words::plain(name), PHONE_NAMES) && !words::plain(name).contains("email")
}

impl Question {
    pub fn of(name: &str) -> Option<Self> {
        match words::plain(name) {
            name if ["url", "link", "token", "count", "id", "ip"].iter().any(|end| name.ends_with(end)) => None,
            name if mentions(&name, OPT_OUT_NAMES) => Some(Self::OptOut),
            name if mentions(&name, CONSENT_NAMES) && !mentions(&name, OTHER_NAMES) => Some(Self::Consent),
            name => (name == "marketing")
                .then_some(Self::Consent)
                .or(mentions(&name, "status subscription").then_some(Self::Status)),
        }
    }

    /// In a mailing list's status, whatever is not "subscribed", such as "pending", is no consent.
    pub fn given(self, column: &Column) -> Self {
        let subscribes = || {
            column
                .str()
                .is_ok_and(|texts| texts.iter().flatten().any(|text| text.trim().eq_ignore_ascii_case("subscribed")))
        };
        if self == Self::Status && subscribes() { Self::Consent } else { self }
    }

    pub fn answers(self, column: &Column) -> Result<Vec<Answer>> {
        let answer = |text: Option<&str>| {
            let text = text.unwrap_or_default();
            let word = text
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|number| number.is_finite())
                .map_or_else(|| words::plain(text), |number| number.to_string());
            let is = |words: &str| words.split(' ').any(|known| known == word);
            match self {
                _ if word.is_empty() => Answer::Unknown,
                _ if is(OPT_OUTS) => Answer::No,
                Self::OptOut if !is(NO) && !is("na null none subscribed") => Answer::No,
                Self::Consent if is(NO) || is(REFUSALS) => Answer::No,
                Self::Consent if is(YES) || column.dtype().is_temporal() => Answer::Yes,
                _ => Answer::Unknown,
            }
        };
        Ok(column.cast(&DataType::String)?.str()?.iter().map(answer).collect())
    }
}
