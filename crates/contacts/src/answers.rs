//! The columns, events and file names that record people's wishes, and what they say.

use marketkit_core::prelude::*;

use crate::columns::is_among;

/// These mean an opt-out in any table.
const OPT_OUT_NAMES: &str =
    "optout optedout unsub donotcontact donotemail donotmail donotcall spamcomplain abgemeldet";
/// And these in one that is known to be about contacts.
const LIKELY_OPT_OUT_NAMES: &str = "donot dnc suppress blacklist blocklist bounced hardbounce noemail nomarketing nocontact cleantime";
const CONSENT_NAMES: &str = "consent optin optedin accepts acceptmarketing subscribed subscriber permission newsletter \
    mailable marketable cancontact canemail contactable oktoemail oktomail oktocontact oktomarket oktocall marketingok \
    allowmarketing marketingallowed emailmarketing marketingemail einwilligung confirmtime";
/// These turn a column of consent into one of opt-outs.
const NEGATIONS: &str = "no not non never without kein keine";
const WITHDRAWALS: &str =
    "withdr revok denied declined refused cancel unmailable uncontactable unmarketable widerruf";
/// Columns about consent that hold no answer.
const ABOUT_NAMES: &str =
    "source level method text version reason updated collected required requested expir pending";
const ACTIVITY_WORDS: &str =
    "sent sends opened opens clicked clicks delivered received replied last";
/// Columns whose values may say "unsubscribed" or "do not contact".
const STATUS_NAMES: &str = "status subscription preference preferredcontact contactmethod";
/// Consent to other things, unless the name also speaks of marketing.
const OTHER_NAMES: &str = "terms privacypolicy";
const TRACKING_NAMES: &str = "cookie analytics tracking";
const MARKETING_NAMES: &str = "marketing newsletter email";
const PHONE_NAMES: &str = "sms phone call whatsapp";

const YES: &str = "true yes y t x 1 ja oui si sí wahr granted given subscribed optin optedin consented accepted \
    confirmed express explicit singleoptin doubleoptin confirmedoptin";
const NO: &str = "false no n f 0 nein non falsch";
const REFUSALS: &str = "denied declined withdrawn revoked refused";
const OPT_OUTS: &str = "cleaned suppressed nonsubscribed notsubscribed neversubscribed transactional bounced complained \
    nonmarketingcontact archived blocklisted blacklisted junk spam redacted";

/// A regular expression for the names of events that [`of_event`] has an answer for, and more.
pub(crate) const EVENTS: &str =
    "(?i)sub|opt|spam|complain|abuse|suppress|abgemeldet|do.?not|consent|cleaned|bounce|list";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Unknown,
    /// It takes back a no that was given in the same place.
    Yes,
    /// A yes at a known time, which takes back every earlier no.
    OptIn,
    No,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    /// Anything but a yes is no consent.
    Consent,
    /// Anything but a no or an empty cell is an opt-out.
    OptOut,
    /// Only a word such as "unsubscribed" counts.
    Status,
    /// It is about consent, and only a refusal in it can be understood.
    Related,
}

fn mentions(name: &str, stems: &str) -> bool {
    stems.split_whitespace().any(|stem| name.contains(stem))
}

pub(crate) fn is_about_phones(name: &str) -> bool {
    mentions(&words::plain(name), PHONE_NAMES) && !words::plain(name).contains("email")
}

/// Whether a yes in a column of this name is a refusal, as in `Opted Out` but not `not_opted_out`.
pub fn names_an_opt_out(name: &str) -> bool {
    let (parts, plain) = (words::split(name), words::plain(name));
    let is_negated_twice = parts.iter().any(|part| is_among(part, NEGATIONS))
        && (mentions(&plain, "optout optedout unsub suppress bounced")
            || mentions(&plain, WITHDRAWALS));
    Question::of(name, true) == Some(Question::OptOut) && !is_negated_twice
}

/// Whether the column says when someone agreed. Imported contacts have no such date, and have
/// agreed all the same.
pub(crate) fn is_date(column: &Column) -> bool {
    column.dtype().is_temporal()
        || words::split(column.name())
            .last()
            .is_some_and(|word| is_among(word, "at date time timestamp"))
}

impl Question {
    /// `is_of_contacts` says that the table is known to record wishes. In another, `consent` may be
    /// to cookies.
    pub fn of(name: &str, is_of_contacts: bool) -> Option<Self> {
        let (parts, plain) = (words::split(name), words::plain(name));
        let has_word = |known: &str| parts.iter().any(|part| is_among(part, known));
        let is_marketing = mentions(&plain, MARKETING_NAMES);
        let is_consent = mentions(&plain, CONSENT_NAMES) || plain == "marketing";
        let is_activity = has_word(ACTIVITY_WORDS);
        let is_negated = mentions(&plain, WITHDRAWALS) || (has_word(NEGATIONS) && !has_word("yes"));
        match () {
            () if is_among(parts.last()?, "url link token count rate id ip")
                || mentions(&plain, TRACKING_NAMES) =>
            {
                None
            }
            () if mentions(&plain, OPT_OUT_NAMES) => Some(Self::OptOut),
            () if !(is_of_contacts || (is_consent && is_marketing)) => None,
            () if mentions(&plain, LIKELY_OPT_OUT_NAMES) => Some(Self::OptOut),
            () if !is_consent => mentions(&plain, STATUS_NAMES).then_some(Self::Status),
            () if mentions(&plain, OTHER_NAMES) && !is_marketing => None,
            () if is_negated => Some(Self::OptOut),
            () if mentions(&plain, ABOUT_NAMES) || is_activity => Some(Self::Related),
            () => Some(Self::Consent),
        }
    }

    /// In a mailing list's status, whatever is not "subscribed", such as "pending", is no consent.
    /// A count is no answer.
    pub fn turned(self) -> Self {
        match self {
            Self::Status => Self::Consent,
            Self::Consent => Self::Related,
            other => other,
        }
    }

    /// Whether any value shows that the question is the [turned](Self::turned) one.
    pub fn is_turned_by(self, column: &Column) -> bool {
        let subscribes = || {
            column.str().is_ok_and(|texts| {
                texts
                    .iter()
                    .flatten()
                    .any(|text| text.trim().eq_ignore_ascii_case("subscribed"))
            })
        };
        let counts = || {
            let numbers = column
                .dtype()
                .is_primitive_numeric()
                .then(|| column.cast(&DataType::Float64).ok())
                .flatten();
            numbers
                .is_some_and(|numbers| numbers.f64().is_ok_and(|numbers| numbers.max() > Some(1.0)))
        };
        match self {
            Self::Status => subscribes(),
            Self::Consent => counts(),
            _ => false,
        }
    }

    pub fn answers(self, column: &Column) -> Result<Vec<Answer>> {
        let name = words::plain(column.name());
        let dated = if mentions(&name, "optin optedin consent subscribed einwilligung") {
            Answer::OptIn
        } else {
            Answer::Yes
        };
        let answer = |text: Option<&str>| {
            let text = text.unwrap_or_default();
            let number = text
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|number| number.is_finite());
            let word = number.map_or_else(|| words::plain(text), |number| number.to_string());
            let is = |known: &str| is_among(&word, known);
            match self {
                _ if word.is_empty() => Answer::Unknown,
                Self::OptOut if is(NO) || is("na null none subscribed") => Answer::Unknown,
                Self::OptOut => Answer::No,
                Self::Related if name.ends_with("level") && (is(NO) || is("none")) => Answer::No,
                // The text that someone agreed to may well say how to unsubscribe.
                Self::Related
                    if !is(OPT_OUTS) && !is(REFUSALS) && !is("unsubscribed optout optedout") =>
                {
                    Answer::Unknown
                }
                Self::Related => Answer::No,
                _ if is(OPT_OUTS) || mentions(&word, OPT_OUT_NAMES) => Answer::No,
                Self::Consent if is(NO) || is(REFUSALS) => Answer::No,
                Self::Consent if column.dtype().is_temporal() => dated,
                Self::Consent if is(YES) => Answer::Yes,
                _ => Answer::Unknown,
            }
        };
        Ok(column
            .cast(&DataType::String)?
            .str()?
            .iter()
            .map(answer)
            .collect())
    }
}

/// What an event of this name says.
pub(crate) fn of_event(name: &str) -> Answer {
    let plain = words::plain(name);
    let core = words::split(name)
        .into_iter()
        .filter(|part| !is_among(part, "to email sms marketing newsletter list"));
    let core: String = core.collect();
    match () {
        () if mentions(&plain, TRACKING_NAMES) || mentions(&plain, "pageview viewed") => {
            Answer::Unknown
        }
        () if mentions(&plain, OPT_OUT_NAMES)
            || mentions(&plain, "spam suppressed hardbounce blocklisted blacklisted") =>
        {
            Answer::No
        }
        // A complaint of another kind may be about a parcel.
        () if is_among(&core, "complaint complained abuse abusereport cleaned") => Answer::No,
        () if plain.contains("consent") && mentions(&plain, WITHDRAWALS) => Answer::No,
        // On its own, it may be to a paid plan.
        () if is_among(&plain, "subscribe subscribed") => Answer::Yes,
        () if is_among(
            &core,
            "subscribe subscribed resubscribe resubscribed optin optedin",
        ) =>
        {
            Answer::OptIn
        }
        () => Answer::Unknown,
    }
}

/// What the name of a file of contacts says of everyone in it. Mailchimp gives their status nowhere
/// else.
pub(crate) fn of_file(path: &str) -> Answer {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let (parts, plain) = (words::split(name), words::plain(name));
    let has_word = |known: &str| parts.iter().any(|part| is_among(part, known));
    // `customers_cleaned.csv` has only been tidied.
    let status = parts
        .first()
        .filter(|_| has_word("export"))
        .map_or("", String::as_str);
    let refusals = "nonsubscribed notsubscribed neversubscribed suppress blocklist blacklist bounce spam complain nomarketing";
    let is_refusal = |text: &str| mentions(text, OPT_OUT_NAMES) || mentions(text, refusals);
    // `all_without_unsubscribed` and `all_unsubscribed_removed` say the opposite, and
    // `all_with_unsubscribed` nothing.
    let place = parts.iter().position(|part| {
        is_among(
            part,
            "with without incl including excl excluding minus no and",
        )
    });
    let is_negated = place.is_some_and(|place| {
        !is_refusal(&parts[..place].concat()) && is_refusal(&parts[place + 1..].concat())
    }) || (parts.iter().skip(2).any(|part| part == "removed")
        && !is_refusal(&parts[0]));
    match () {
        () if is_negated => Answer::Unknown,
        () if is_refusal(&plain)
            || has_word("dnc")
            || is_among(status, "cleaned transactional archived") =>
        {
            Answer::No
        }
        () if status == "subscribed" => Answer::Yes,
        () => Answer::Unknown,
    }
}

/// Whether a column that is not read as consent is worth offering as such.
pub(crate) fn hints_at_consent(name: &str) -> bool {
    let has_word = words::split(name)
        .iter()
        .any(|part| is_among(part, "ok may can allow allowed agree agreed doi"));
    has_word
        || mentions(
            &words::plain(name),
            "marketing promo offers gdpr mailing werbung",
        )
}
