//! What was found out about the way in which a file is written.

use std::fmt;

use marketkit_core::words;

/// How a file is written.
#[derive(Clone, Debug)]
pub struct Dialect {
    pub format: &'static str,
    pub separator: Option<char>,
    pub encoding: Option<&'static str>,
    pub sheet: Option<String>,
    pub header_line: Option<u64>,
}

impl Dialect {
    pub(crate) fn new(format: &'static str) -> Self {
        Self {
            format,
            separator: None,
            encoding: None,
            sheet: None,
            header_line: None,
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            Some(self.format.to_owned()),
            self.separator
                .map(|separator| format!("separator {}", words::quoted(&separator.to_string()))),
            self.encoding.map(str::to_owned),
            self.sheet
                .as_ref()
                .map(|sheet| format!("sheet {}", words::quoted(sheet))),
            self.header_line
                .map(|line| format!("header on line {line}")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
