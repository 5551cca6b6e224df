//! Yes or no, as programs and spreadsheets write it.

use super::Cell;

const YES: [&str; 11] = [
    "true",
    "yes",
    "y",
    "t",
    "x",
    "wahr",
    "ja",
    "vrai",
    "oui",
    "verdadero",
    "sí",
];
const NO: [&str; 10] = [
    "false", "no", "n", "f", "falsch", "nein", "nee", "faux", "non", "falso",
];

pub(crate) fn read(cell: &Cell) -> Option<bool> {
    let text = cell.to_text();
    let is_among = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match text
        .split_once(['.', ','])
        .filter(|(_, decimals)| matches!(*decimals, "0" | "00"))
        .map_or(&*text, |(whole, _)| whole)
    {
        "1" => Some(true),
        "0" => Some(false),
        _ if is_among(&YES) => Some(true),
        _ => is_among(&NO).then_some(false),
    }
}
