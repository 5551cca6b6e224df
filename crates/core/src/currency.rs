//! Currency codes and symbols beside amounts and in headers.

/// ISO 4217 codes in wide use. Other letters beside a number, such as `CR` or `NET`, change its
/// meaning.
const CODES: &str = "AED ARS AUD BDT BGN BHD BOB BRL CAD CHF CLP CNY COP CRC CZK DKK DOP DZD EGP EUR GBP GEL GHS GTQ HKD HNL HUF IDR ILS INR ISK JOD JPY \
    KES KRW KWD KZT LKR MAD MOP MXN MYR NGN NIO NOK NZD OMR PEN PHP PKR PLN PYG QAR RON RSD RUB SAR SEK SGD THB TND TRY TWD TZS UAH UGX USD UYU VES VND XAF XOF ZAR";

const SYMBOLS: [(&str, &str); 30] = [
    ("€", "EUR"),
    ("£", "GBP"),
    ("₹", "INR"),
    ("₩", "KRW"),
    ("₽", "RUB"),
    ("₺", "TRY"),
    ("₪", "ILS"),
    ("₴", "UAH"),
    ("₫", "VND"),
    ("zł", "PLN"),
    ("Kč", "CZK"),
    ("R$", "BRL"),
    ("US$", "USD"),
    ("A$", "AUD"),
    ("C$", "CAD"),
    ("CA$", "CAD"),
    ("HK$", "HKD"),
    ("NZ$", "NZD"),
    ("AU$", "AUD"),
    ("Ft", "HUF"),
    ("MX$", "MXN"),
    ("S$", "SGD"),
    ("NT$", "TWD"),
    ("Rp", "IDR"),
    ("RM", "MYR"),
    ("Fr", "CHF"),
    ("₱", "PHP"),
    ("฿", "THB"),
    ("₦", "NGN"),
    ("円", "JPY"),
];

/// Symbols that several currencies use, which therefore stay symbols.
const SHARED: [(&str, &str); 4] = [
    ("$", "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP"),
    ("¥", "JPY CNY"),
    ("kr", "SEK NOK DKK ISK"),
    ("Rs", "INR PKR LKR"),
];

/// The code, or the shared symbol, that `token` is.
pub fn recognise(token: &str) -> Option<&'static str> {
    let token = if token == "￥" { "¥" } else { token };
    let symbol = SYMBOLS
        .iter()
        .find(|(symbol, _)| *symbol == token)
        .map(|(_, code)| *code);
    let shared = || {
        SHARED
            .iter()
            .map(|(symbol, _)| *symbol)
            .find(|symbol| *symbol == token)
    };
    let code = || {
        ((0..CODES.len())
            .step_by(4)
            .filter_map(|at| CODES.get(at..at + 3)))
        .take_while(|_| token.len() == 3)
        .find(|code| code.eq_ignore_ascii_case(token))
    };
    symbol.or_else(shared).or_else(code)
}

/// The currency that ends a header such as `Amount (EUR)` or `total_usd`.
pub fn in_header(header: &str) -> Option<&'static str> {
    let mut words = header
        .rsplit([' ', '\u{a0}', '_', '(', ')', '（', '）', '[', ']'])
        .filter(|word| !word.is_empty());
    words
        .next()
        .filter(|_| words.next().is_some())
        .and_then(recognise)
}

/// Whether two codes or symbols can be one currency, as `$` and `CAD` can.
pub fn same_currency(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|token| recognise(token).unwrap_or(token));
    let stands_for = |symbol: &str, code: &str| {
        SHARED
            .iter()
            .any(|(shared, codes)| *shared == symbol && codes.split(' ').any(|known| known == code))
    };
    a.eq_ignore_ascii_case(b) || stands_for(a, b) || stands_for(b, a)
}
