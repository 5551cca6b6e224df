//! The built-in layouts, and the project's own from `layouts/`.

use std::path::Path;

use marketkit_core::Result;
use marketkit_ingest::Layouts;

use crate::document::{Document, toml_files};

/// The layouts of the project in `root`, which need not exist yet.
pub fn layouts(root: &Path) -> Result<Layouts> {
    let mut layouts = Layouts::built_in()?;
    for name in toml_files(&root.join("layouts"))? {
        let document = Document::read(root, &format!("layouts/{name}.toml"))?;
        layouts.add(&name, &document.text, document.parse()?);
    }
    Ok(layouts)
}
