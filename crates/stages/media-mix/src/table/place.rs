//! Which columns hold geos, and when two names are one geo.

use marketkit_core::prelude::*;

/// What kind of place a column holds, from the most useful for a test to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Metro,
    Region,
    /// Its header does not say.
    Any,
    Country,
    City,
}

/// A header takes the first level of which it has a word.
const HEADERS: [(Level, &str); 5] = [
    (Level::Metro, "dma metro"),
    (Level::Country, "country land pays país paese 国"),
    (Level::City, "city stadt ville ciudad città cidade"),
    (
        Level::Region,
        "region state province prefecture bundesland région región regione regio região provincia estado 地域",
    ),
    (Level::Any, "geo geography market territory"),
];
/// Words of columns that are not about where the buyer is.
const NOT_A_PLACE: &str = "status tax card issue issuer order payment fulfillment campaign ad targeted targeting target seller store warehouse origin from";
/// What reports write where they do not know.
const UNKNOWN: &str =
    "unknown unspecified notset none null na other others all undetermined unbekannt";
const US_STATES: &str = "al:alabama ak:alaska az:arizona ar:arkansas ca:california co:colorado ct:connecticut de:delaware \
    dc:districtofcolumbia dc:washingtondistrictofcolumbia fl:florida ga:georgia hi:hawaii id:idaho il:illinois in:indiana ia:iowa \
    ks:kansas ky:kentucky la:louisiana me:maine md:maryland ma:massachusetts mi:michigan mn:minnesota ms:mississippi mo:missouri \
    mt:montana ne:nebraska nv:nevada nh:newhampshire nj:newjersey nm:newmexico ny:newyork nc:northcarolina nd:northdakota oh:ohio \
    ok:oklahoma or:oregon pa:pennsylvania ri:rhodeisland sc:southcarolina sd:southdakota tn:tennessee tx:texas ut:utah vt:vermont \
    va:virginia wa:washington wv:westvirginia wi:wisconsin wy:wyoming";

/// A column of geos.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub level: Level,
    /// Ads are seen where people live, which is more often where the goods go.
    is_billing: bool,
    pub column: String,
}

impl Place {
    /// The `named` columns or, without any, those whose headers say that they hold geos. The best
    /// comes first.
    pub fn all(schema: &Schema, named: &[String], parameter: &str) -> Result<Vec<Self>> {
        let headers = || schema.iter_names().map(PlSmallStr::as_str);
        let mut places = Vec::new();
        for name in named {
            let column = headers().find(|own| words::plain(own) == words::plain(name));
            let column = column.ok_or_else(|| {
                Error::usage(format!("there is no column {}", words::quoted(name)))
                    .fix(words::suggest(name, headers()))
                    .about(parameter)
            })?;
            places.push(Self::of(column).unwrap_or(Self {
                level: Level::Any,
                is_billing: false,
                column: column.into(),
            }));
        }
        if named.is_empty() {
            places.extend(headers().filter_map(Self::of));
        }
        places.sort();
        Ok(places)
    }

    fn of(column: &str) -> Option<Self> {
        let own = words::split(column);
        let has = |wanted: &str| {
            wanted
                .split(' ')
                .any(|word| own.iter().any(|own| own == word))
        };
        let (level, _) = HEADERS.into_iter().find(|(_, words)| has(words))?;
        (!has(NOT_A_PLACE)).then(|| Self {
            level,
            is_billing: has("billing bill"),
            column: column.into(),
        })
    }

    /// A city and a state can have one name, so only columns of one level are compared.
    pub fn goes_with(&self, other: &Self) -> bool {
        self.level == other.level || [self.level, other.level].contains(&Level::Any)
    }

    pub fn text(&self) -> Expr {
        frame::named(&self.column).cast(DataType::String)
    }
}

/// The same for every spelling of a geo, and for a country or a US state and its code. `None` for a
/// name that says that the geo is not known.
pub(crate) fn key(name: &str, is_country: bool) -> Option<String> {
    let plain = words::plain(name);
    if plain.is_empty() || UNKNOWN.split(' ').any(|word| word == plain) {
        return None;
    }
    let code = if is_country {
        let country = plain.parse::<celes::Country>().ok();
        country.map(|country| country.alpha2.to_lowercase())
    } else {
        let mut states = US_STATES.split(' ').filter_map(|own| own.split_once(':'));
        states.find_map(|(code, name)| (name == plain).then(|| code.into()))
    };
    Some(code.unwrap_or(plain))
}
